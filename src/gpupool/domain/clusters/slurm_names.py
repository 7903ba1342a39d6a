"""What gpupool calls the objects that it makes in Slurm, which keeps names in lower case."""

from gpupool.domain.priority import Priority

ROOT_ACCOUNT = "gpupool"
PREFIX = "gpupool-"
HOLDER_QOS = f"{PREFIX}guarantee"
FENCE_PREFIX = f"{PREFIX}fence-"
KEEP_PREFIX = f"{PREFIX}keep-"
PASS_PREFIX = f"{PREFIX}pass-"
RESERVATION_PREFIXES = FENCE_PREFIX, KEEP_PREFIX, PASS_PREFIX
REASON_PREFIX = "gpupool: "
BUILT_PROLOG = "/opt/gpupool/prolog"
"""A built cluster's copy, which stays in one place through upgrades."""
TEST_ACCOUNT = "gpupool_tests"
"""Without `PREFIX`, so that no project's account can have the name."""
TEST_QOS = f"{PREFIX}{Priority.NORMAL}"


def project_account(project: str) -> str:
    return f"{PREFIX}{project}".lower()


def team_account(team: str) -> str:
    return f"{PREFIX}team-{team}".lower()


def guarantee_account(guarantee: str) -> str:
    """Outside the team's account, since guarantees are no part of a quota or a limit."""
    return f"{PREFIX}guarantee-{guarantee}".lower()


def priority_qos(priority: Priority) -> str:
    return f"{PREFIX}{priority}"
