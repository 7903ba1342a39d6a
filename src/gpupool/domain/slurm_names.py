"""What gpupool calls the objects that it makes in Slurm, which keeps names in lower case."""

from gpupool.domain.priority import Priority

ROOT_ACCOUNT = "gpupool"
PREFIX = "gpupool-"
HOLDER_QOS = f"{PREFIX}guarantee"
FENCE_PREFIX = f"{PREFIX}fence-"


def project_account(project: str) -> str:
    return f"{PREFIX}{project}".lower()


def team_account(team: str) -> str:
    return f"{PREFIX}team-{team}".lower()


def guarantee_account(guarantee: str) -> str:
    """Outside the team's account, since guarantees are no part of a quota or a limit."""
    return f"{PREFIX}guarantee-{guarantee}".lower()


def priority_qos(priority: Priority) -> str:
    return f"{PREFIX}{priority}"
