"""Whether a policy's names can be told apart in Slurm, which ignores case."""

import re

from gpupool.domain.clusters.slurm_names import guarantee_account, project_account, team_account
from gpupool.domain.errors import FieldPath, InvalidInput
from gpupool.domain.names import DEFAULT_PROJECT, DEFAULT_TEAM
from gpupool.domain.specs.pool import PoolSpec


def is_plain(name: str) -> bool:
    """sacctmgr splits at commas and drops quotes, and its database takes `é` for `e`."""
    return bool(re.fullmatch(r"\w[\w.@+-]{0,199}", name, re.ASCII))


def check_names(spec: PoolSpec) -> None:
    accounts = {
        team_account(DEFAULT_TEAM): f"team '{DEFAULT_TEAM}'",
        project_account(DEFAULT_PROJECT): f"project '{DEFAULT_PROJECT}'",
    }
    users: dict[str, str] = {}

    def add_user(name: str, field: FieldPath) -> None:
        if not is_plain(name):
            raise InvalidInput(f"Slurm cannot take the user name {name!r}. Use an ASCII name", field)
        _claim(users, "user", name.lower(), f"Unix user '{name}'", field)

    for name, team in spec.teams.items():
        _claim(accounts, "account", team_account(name), f"team '{name}'", ("teams", name))
        for position, project in enumerate(team.projects):
            field = ("teams", name, "projects", position)
            _claim(accounts, "account", project_account(project), f"project '{project}'", field)
    for name, user in spec.users.items():
        add_user(user.unix_user, ("users", name, "unix_user"))
    if tester := spec.health.tests.run_as:
        add_user(tester, ("health", "tests", "run_as"))
    for name, guarantee in spec.guarantees.items():
        at, project = ("guarantees", name), guarantee.project
        _claim(accounts, "account", guarantee_account(name), f"guarantee '{name}'", at)
        _claim(accounts, "account", project_account(project), f"project '{project}'", (*at, "project"))
        if guarantee.run_as:
            add_user(guarantee.run_as, (*at, "run_as"))


def _claim(taken: dict[str, str], kind: str, name: str, claimant: str, field: FieldPath) -> None:
    if (other := taken.setdefault(name, claimant)) != claimant:
        raise InvalidInput(
            f"{claimant} and {other} would both be the Slurm {kind} '{name}'. Rename one", field
        )
