"""Projects' secrets. A value goes in through the API, and out only to the runs that name it."""

from gpupool.control.pool import Pool
from gpupool.control.rights import may_act_on
from gpupool.domain.errors import Conflict, InvalidInput, NotFound, did_you_mean
from gpupool.domain.instants import to_datetime
from gpupool.domain.role import Caller
from gpupool.domain.secret import Secret, secret_id
from gpupool.domain.specs.work import WorkSpec
from gpupool.domain.views import SecretInfo
from gpupool.domain.workload import Workload

MAX_SECRETS_OF_A_PROJECT = 1000
MAX_BYTES_FOR_A_RUN = 256 * 1024


def set_secret(pool: Pool, user: str, project: str, name: str, value: str) -> SecretInfo:
    if not value:
        raise InvalidInput(f"the value of {name} is empty", ("value",))
    identifier = secret_id(project, name)
    is_new = identifier not in pool.secrets
    if is_new and len(_names(pool, project)) >= MAX_SECRETS_OF_A_PROJECT:
        raise Conflict(f"project '{project}' has its limit of {MAX_SECRETS_OF_A_PROJECT:,} secrets")
    secret = Secret(identifier, project, name, pool.vault.seal(identifier, value), user, pool.now_ms)
    pool.save_secret(secret)
    for workload in _users(pool, secret):
        _check_size(pool, project, workload.spec)
    pool.announce("secret", project, f"secret {name} {'created' if is_new else 'replaced'}", user)
    return _info(pool, secret)


def list_secrets(pool: Pool, caller: Caller, project: str | None) -> list[SecretInfo]:
    return [
        _info(pool, secret)
        for _, secret in sorted(pool.secrets.items())
        if project in (None, secret.project) and may_act_on(pool.spec, caller, secret.project)
    ]


def delete_secret(pool: Pool, user: str, project: str, name: str) -> SecretInfo:
    secret = pool.secrets.get(secret_id(project, name))
    if secret is None:
        hint = did_you_mean(name, _names(pool, project))
        raise NotFound(f"project '{project}' has no secret {name[:80]}.{hint}")
    info = _info(pool, secret)
    if info.used_by:
        raise Conflict(f"secret {name} is in use by {', '.join(info.used_by[:10])}. Stop that first")
    pool.delete_secret(secret)
    pool.announce("secret", project, f"secret {name} deleted", user)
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


def warnings(pool: Pool) -> list[str]:
    if not pool.unreadable_secrets:
        return []
    listed = ", ".join(sorted(pool.unreadable_secrets)[:10])
    return [
        f"{pool.vault.key_file} is not the key of these secrets: {listed}. "
        "Restore it and restart the control plane, or set them again"
    ]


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


def _info(pool: Pool, secret: Secret) -> SecretInfo:
    return SecretInfo(
        name=secret.name,
        project=secret.project,
        user=secret.user,
        set_at=to_datetime(secret.set_ms, pool.spec.zone),
        used_by=[workload.name for workload in _users(pool, secret)],
    )
