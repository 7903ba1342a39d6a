"""Which version of an endpoint a replica runs, and what applying a spec makes of that."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace

from gpupool.control import waiting
from gpupool.control.pool import Pool
from gpupool.control.replicas import replicas_of
from gpupool.domain.errors import Conflict
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.workload import Workload

_SPEC_BITS = 38
_ENV_BITS = 24


def revision_of(spec: EndpointSpec, inherited_env: Mapping[str, str]) -> int:
    """Two digests side by side, so that a revision tells its spec whichever shell applied it."""
    return _digest(spec.replica_settings(), _SPEC_BITS) << _ENV_BITS | _digest(inherited_env, _ENV_BITS)


def revise(pool: Pool, live: Workload, wanted: Workload) -> Workload:
    """The live endpoint as it is with the wanted one applied. Nothing is saved."""
    ready = {one.slot: one.run.revision for one in replicas_of(pool, live) if one.run and one.is_ready}
    if _same_spec(live.revision, wanted.revision):
        # Another shell is no reason to restart what works, but it may be the cure for what does not.
        may_cure = wanted.inherited_env and wanted.unix_user == live.unix_user
        if not may_cure or live.revision in ready.values() or wanted.inherited_env == live.inherited_env:
            return replace(live, spec=wanted.spec)
    elif wanted.unix_user != live.unix_user:
        raise Conflict(
            f"endpoint '{live.name}' runs as Unix user {live.unix_user}, and this change would run as "
            f"{wanted.unix_user}. Stop it, and apply again"
        )
    revision = next((one for one in ready.values() if _same_spec(one, wanted.revision)), wanted.revision)
    if revision == live.revision:
        revision ^= 1  # An adopted revision may since have launched replicas with another environment.
    revised = replace(live, spec=wanted.spec, priority=wanted.priority, inherited_env=wanted.inherited_env)
    revised = replace(revised, setbacks=0, not_before_ms=0, could_not_start=False)
    return replace(revised, revision=revision, serving_slots=tuple(ready))


def put_in_force(pool: Pool, live: Workload, revised: Workload, user: str) -> None:
    pool.save_workload(revised)
    if replace(live, spec=revised.spec) != revised:
        waiting.requeue(pool, revised)
    cause = "new spec" if live.spec != revised.spec else "new environment"
    effect = "its replicas stay" if live.revision == revised.revision else "replicas of other versions go"
    pool.announce("updated", revised, f"{cause}; {effect}", user)


def _same_spec(revision: int, other: int) -> bool:
    return revision >> _ENV_BITS == other >> _ENV_BITS


def _digest(settings: Mapping[str, object], bits: int) -> int:
    text = json.dumps(dict(settings), sort_keys=True, default=str)
    return int(hashlib.sha256(text.encode()).hexdigest(), 16) % (1 << bits)
