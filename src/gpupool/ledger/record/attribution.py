"""Whose a job is that was submitted straight to the cluster."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from gpupool.domain.clusters.slurm_names import PREFIX, guarantee_account, priority_qos, project_account
from gpupool.domain.names import DEFAULT_PROJECT, DEFAULT_TEAM
from gpupool.domain.priority import Priority
from gpupool.domain.specs.pool import PoolSpec

_BY_NAME = {name: priority for priority in Priority for name in (str(priority), priority_qos(priority))}


class Owner(NamedTuple):
    project: str
    team: str
    user: str


def attribute(spec: PoolSpec, account: str, unix_user: str) -> Owner:
    users = [name for name, user in spec.users.items() if user.unix_user == unix_user]
    return Owner(*_project_and_team(spec, account), users[0] if len(users) == 1 else unix_user)


def attribute_pod(spec: PoolSpec, namespace: str, project: str, user: str) -> Owner:
    """`project` and `user` are its labels'. Anyone can write those, so a team's namespace wins."""
    by_namespace, team = _by_account(spec, namespace)
    labelled = next((name for name, one in spec.teams.items() if project in one.projects), team)
    if labelled != team and team in spec.teams:
        return Owner(by_namespace, team, user)
    return Owner(project or by_namespace, labelled, user)


def known_priority(spec: PoolSpec, qos: str) -> Priority | None:
    return spec.slurm.qos.get(qos.lower()) or _BY_NAME.get(qos.lower())


def priority_of(spec: PoolSpec, team: str, qos: str) -> Priority:
    asked = known_priority(spec, qos) or Priority.NORMAL
    # Until there are teams, nothing says who may have which.
    highest = spec.max_priority_of(team)
    return asked if asked.level <= highest.level else highest


def _project_and_team(spec: PoolSpec, account: str) -> tuple[str, str]:
    lowered = account.lower()
    if not account or lowered.startswith(PREFIX):
        project = _own_project(spec, lowered)
        return project, spec.team_of(project) or DEFAULT_TEAM
    return _by_account(spec, account)


def _by_account(spec: PoolSpec, account: str) -> tuple[str, str]:
    lowered = account.lower()
    for name, team in spec.teams.items():
        for project in team.projects:
            if project.lower() == lowered:
                return project, name
    for name, team in spec.teams.items():
        if any(fnmatchcase(lowered, pattern.lower()) for pattern in team.accounts):
            return account, name
    return account, DEFAULT_TEAM


def _own_project(spec: PoolSpec, account: str) -> str:
    # In a pool without teams, projects have their users' names.
    for project in spec.projects if spec.teams else spec.users:
        if project_account(project) == account:
            return project
    for name, guarantee in spec.guarantees.items():
        if guarantee_account(name) == account:
            return guarantee.project
    return account.removeprefix(PREFIX) or DEFAULT_PROJECT
