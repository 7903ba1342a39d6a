"""Who may act on which project, and as which Unix user their work runs."""

from gpupool.domain.errors import FieldPath, Forbidden
from gpupool.domain.role import Caller, Role
from gpupool.domain.specs.pool import PoolSpec


def role_by_groups(spec: PoolSpec, user: str, groups: frozenset[str]) -> Role | None:
    """The highest that the policy gives someone whom the identity provider has signed in."""
    if (oidc := spec.access.oidc) is None:
        return None
    if groups.intersection(oidc.admins):
        return Role.ADMIN
    if groups.intersection(oidc.members) or spec.teams_of(user, groups):
        return Role.MEMBER
    return Role.VIEWER if groups.intersection(oidc.viewers) else None


def may_act_on(spec: PoolSpec, caller: Caller, project: str) -> bool:
    return caller.role is Role.ADMIN or (caller.role is Role.MEMBER and project in spec.projects_of(caller))


def require_project(spec: PoolSpec, caller: Caller, project: str, field: FieldPath = ()) -> None:
    if not may_act_on(spec, caller, project):
        own = ", ".join(spec.projects_of(caller)) or "none"
        raise Forbidden(f"{caller.user} is not a member of project '{project}'. Their projects: {own}", field)


def require_trusted_with_owner(caller: Caller, owner: str | None) -> None:
    if owner is not None and caller.role is not Role.ADMIN:
        raise Forbidden(
            f"this is a single-user pool: all work runs as {owner}, so only admins may submit it. "
            "To let members run work as themselves, start a shared pool (`sudo gpupool up --shared`)"
        )


def unix_user_for(spec: PoolSpec, user: str, guarantee: str | None, owner: str | None) -> str | None:
    """None if the policy maps the user to nobody."""
    if owner is not None:
        return owner
    if guarantee is not None:
        return spec.guarantees[guarantee].run_as
    return spec.users[user].unix_user if user in spec.users else None
