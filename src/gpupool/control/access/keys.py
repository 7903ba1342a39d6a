"""Creates, lists and revokes inference keys."""

from dataclasses import replace
from typing import Literal, NamedTuple

from gpupool.control.access.rights import may_act_on, require_project
from gpupool.control.pool import Pool
from gpupool.control.work import admission, workloads
from gpupool.domain.credentials import KEY_PREFIX, SECRET_BYTES, Key, digest_of
from gpupool.domain.errors import Conflict, InvalidInput, NotFound
from gpupool.domain.instants import to_datetime
from gpupool.domain.role import Caller
from gpupool.domain.views.pool import KeyInfo

CONSOLE_KEY = "(tries in the console)"
MAX_KEYS_OF_A_PROJECT = 10_000
"""That are not revoked. Every gateway is sent all keys at each change."""


class KeyTerms(NamedTuple):
    endpoint: str | None
    project: str | None
    name: str | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    priority: Literal["normal", "low"] = "normal"


def create_key(pool: Pool, caller: Caller, terms: KeyTerms) -> KeyInfo:
    project, endpoint = _scope(pool, caller, terms)
    live = sum(one.project == project and one.revoked_ms is None for one in pool.keys.values())
    if live >= MAX_KEYS_OF_A_PROJECT:
        raise Conflict(f"project '{project}' has its limit of {MAX_KEYS_OF_A_PROJECT:,} keys. Revoke some")
    secret = KEY_PREFIX + pool.random_hex(SECRET_BYTES)
    key = Key(
        id=f"k-{pool.random_hex(6)}",
        digest=digest_of(secret),
        project=project,
        endpoint=endpoint,
        user=caller.user,
        created_ms=pool.now_ms,
        name=terms.name,
        requests_per_minute=terms.requests_per_minute,
        tokens_per_minute=terms.tokens_per_minute,
        priority=terms.priority,
    )
    pool.save_key(key)
    _announce(pool, key, "created", caller)
    return replace(_info(pool, key), secret=secret)


def renew_console_key(pool: Pool, caller: Caller, endpoint_id: str) -> str:
    """A new secret for the one key under which a user tries an endpoint, so that tries are counted."""
    terms = KeyTerms(endpoint_id, None, CONSOLE_KEY)
    wanted = *_scope(pool, caller, terms), caller.user, CONSOLE_KEY, None
    for key in pool.keys.values():
        if (key.project, key.endpoint, key.user, key.name, key.revoked_ms) == wanted:
            secret = KEY_PREFIX + pool.random_hex(SECRET_BYTES)
            pool.save_key(replace(key, digest=digest_of(secret)))
            return secret
    return create_key(pool, caller, terms).secret or ""


def list_keys(pool: Pool, caller: Caller) -> list[KeyInfo]:
    return [_info(pool, key) for key in pool.keys.values() if may_act_on(pool.spec, caller, key.project)]


def revoke_key(pool: Pool, caller: Caller, key_id: str) -> KeyInfo:
    key = pool.keys.get(key_id)
    if key is None:
        raise NotFound("no key has that id. `gpupool key list` shows them")
    require_project(pool.spec, caller, key.project)
    if key.revoked_ms is None:
        key = replace(key, revoked_ms=pool.now_ms)
        pool.save_key(key)
        _announce(pool, key, "revoked", caller)
    return _info(pool, key)


def _scope(pool: Pool, caller: Caller, terms: KeyTerms) -> tuple[str, str | None]:
    if terms.endpoint is None:
        if terms.project is None:
            raise InvalidInput(
                "say what the key opens: one endpoint (--endpoint), or all of a project's (--project)"
            )
        return admission.project_for(pool.spec, caller, terms.project), None
    endpoint = workloads.find(pool, caller, terms.endpoint, terms.project)
    require_project(pool.spec, caller, endpoint.project)
    if endpoint.kind != "endpoint":
        raise InvalidInput(f"'{endpoint.name}' is a job. Keys are for endpoints")
    return endpoint.project, endpoint.name


def _announce(pool: Pool, key: Key, what: str, caller: Caller) -> None:
    live = pool.workloads.get(pool.names.get((key.project, key.endpoint or ""), ""))
    pool.announce("key", live or key.endpoint or key.project, f"key {key.id} {what}", caller.user)


def _info(pool: Pool, key: Key) -> KeyInfo:
    return KeyInfo(
        id=key.id,
        project=key.project,
        endpoint=key.endpoint,
        user=key.user,
        created_at=to_datetime(key.created_ms, pool.spec.zone),
        revoked_at=pool.local_time(key.revoked_ms),
        name=key.name,
        requests_per_minute=key.requests_per_minute,
        tokens_per_minute=key.tokens_per_minute,
        priority=key.priority,
    )
