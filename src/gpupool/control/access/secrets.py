"""Secrets. A project's goes only to the runs that name it, and the control plane's own to no run."""

from collections.abc import Callable, Iterator

from gpupool.control.access.rights import may_act_on
from gpupool.control.pool import Pool
from gpupool.domain.errors import Conflict, InvalidInput, NotFound, did_you_mean
from gpupool.domain.instants import to_datetime
from gpupool.domain.role import Caller
from gpupool.domain.secret import CONTROL_PLANE, Secret, secret_id
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import WorkSpec
from gpupool.domain.views.pool import SecretInfo
from gpupool.domain.workload import Workload

MAX_SECRETS_OF_A_PROJECT = 1000
MAX_SECRETS_OF_THE_CONTROL_PLANE = 10_000
"""Each BMC may have a password of its own."""
MAX_BYTES_FOR_A_RUN = 256 * 1024


def set_secret(pool: Pool, user: str, project: str, name: str, value: str) -> SecretInfo:
    if not value:
        raise InvalidInput(f"the value of {name} is empty", ("value",))
    identifier = secret_id(project, name)
    is_new = identifier not in pool.secrets
    limit = MAX_SECRETS_OF_THE_CONTROL_PLANE if project == CONTROL_PLANE else MAX_SECRETS_OF_A_PROJECT
    if is_new and len(_names(pool, project)) >= limit:
        raise Conflict(f"{_owner(project)} has its limit of {limit:,} secrets")
    secret = Secret(identifier, project, name, pool.vault.seal(identifier, value), user, pool.now_ms)
    pool.save_secret(secret)
    for workload in _users(pool, secret):
        _check_size(pool, project, workload.spec)
    _announce(pool, secret, "created" if is_new else "replaced", user)
    return _info(pool, secret, pool.spec.secrets)


def list_secrets(pool: Pool, caller: Caller, project: str | None) -> list[SecretInfo]:
    in_policy = pool.spec.secrets
    return [
        _info(pool, secret, in_policy)
        for _, secret in sorted(pool.secrets.items())
        if project in (None, secret.project) and may_act_on(pool.spec, caller, secret.project)
    ]


def delete_secret(pool: Pool, user: str, project: str, name: str) -> SecretInfo:
    secret = pool.secrets.get(secret_id(project, name))
    if secret is None:
        hint = did_you_mean(name, _names(pool, project))
        raise NotFound(f"{_owner(project)} has no secret {name[:80]}.{hint}")
    info = _info(pool, secret, pool.spec.secrets)
    if info.used_by:
        cure = "Take it out of the pool's policy first" if project == CONTROL_PLANE else "Stop that first"
        raise Conflict(f"secret {name} is in use by {', '.join(info.used_by[:10])}. {cure}")
    pool.delete_secret(secret)
    _announce(pool, secret, "deleted", user)
    return info


def check_named(pool: Pool, project: str, spec: WorkSpec) -> None:
    for position, name in enumerate(spec.secrets):
        if name in spec.env:
            raise InvalidInput(f"{name} is under both `env` and `secrets`. Keep one", ("secrets", position))
        if problem := _problem(pool, project, name):
            raise InvalidInput(problem, ("secrets", position))
    _check_size(pool, project, spec)


def why_unusable(pool: Pool, workload: Workload) -> str | None:
    """After admission, only a lost key brings that about."""
    problems = (_problem(pool, workload.project, name) for name in workload.spec.secrets)
    return next(filter(None, problems), None)


def values_for(pool: Pool, project: str, spec: WorkSpec) -> dict[str, str]:
    return {name: pool.vault.open(pool.secrets[secret_id(project, name)]) or "" for name in spec.secrets}


def own_secrets(pool: Pool) -> Callable[[str], str]:
    """Gives the value of each of the control plane's secrets as it is now, and needs no lock."""
    kept, vault = pool.secrets.copy(), pool.vault

    def value_of(name: str) -> str:
        secret = kept.get(secret_id(CONTROL_PLANE, name))
        if value := secret and vault.open(secret):
            return value
        cause = "is not set" if secret is None else "cannot be decrypted, since the pool's key has changed"
        raise InvalidInput(f"secret {name} {cause}. {_cure_of_own(name)}")

    return value_of


def missing_for(pool: Pool, spec: PoolSpec) -> Iterator[str]:
    named = spec.secrets
    missing = sorted(name for name in named if secret_id(CONTROL_PLANE, name) not in pool.secrets)
    for name in missing[:5]:
        yield f"`{named[name][0]}` needs secret {name}, which is not set. {_cure_of_own(name)}"
    if len(missing) > 5:
        yield f"the policy names more secrets that are not set: {len(missing):,} in all"


def warnings(pool: Pool) -> list[str]:
    missing = list(missing_for(pool, pool.spec))
    if not pool.unreadable_secrets:
        return missing
    listed = ", ".join(one.removeprefix("/") for one in sorted(pool.unreadable_secrets)[:10])
    return [
        *missing,
        f"{pool.vault.key_file} is not the key of these secrets: {listed}. "
        "Restore it and restart the control plane, or set them again",
    ]


def _cure_of_own(name: str) -> str:
    return f"`gpupool secret set {name} --control-plane` stores it"


def _owner(project: str) -> str:
    return "the control plane" if project == CONTROL_PLANE else f"project '{project}'"


def _announce(pool: Pool, secret: Secret, change: str, user: str) -> None:
    whose = " of the control plane" if secret.project == CONTROL_PLANE else ""
    pool.announce("secret", secret.project or pool.spec.name, f"secret {secret.name}{whose} {change}", user)


def _problem(pool: Pool, project: str, name: str) -> str | None:
    identifier, cure = secret_id(project, name), f"`gpupool secret set {name} --project {project}`"
    if identifier not in pool.secrets:
        hint = did_you_mean(name, _names(pool, project))
        return f"project '{project}' has no secret {name}.{hint} {cure} stores one"
    if identifier in pool.unreadable_secrets:
        return f"secret {name} cannot be decrypted, since the pool's key has changed. {cure} replaces it"
    return None


def _check_size(pool: Pool, project: str, spec: WorkSpec) -> None:
    if sum(len(value.encode()) for value in values_for(pool, project, spec).values()) > MAX_BYTES_FOR_A_RUN:
        raise InvalidInput(f"the secrets of one run may have {MAX_BYTES_FOR_A_RUN:,} bytes in all")


def _names(pool: Pool, project: str) -> list[str]:
    return [secret.name for secret in pool.secrets.values() if secret.project == project]


def _users(pool: Pool, secret: Secret) -> list[Workload]:
    return [
        workload
        for workload in pool.workloads.values()
        if workload.project == secret.project
        if any(secret.name in version.spec.secrets for version in workload.live_versions)
    ]


def _info(pool: Pool, secret: Secret, in_policy: dict[str, list[str]]) -> SecretInfo:
    is_own = secret.project == CONTROL_PLANE
    return SecretInfo(
        name=secret.name,
        project=None if is_own else secret.project,
        user=secret.user,
        set_at=to_datetime(secret.set_ms, pool.spec.zone),
        used_by=in_policy.get(secret.name, []) if is_own else [one.name for one in _users(pool, secret)],
    )
