"""Which version of an endpoint a replica runs, and what applying a spec makes of that."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace

from gpupool.control.endpoints.replicas import replicas_of
from gpupool.control.pool import Pool
from gpupool.control.work import waiting
from gpupool.control.work.priorities import capped_priority
from gpupool.domain.errors import Conflict
from gpupool.domain.rollout import Rollout, Version
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.workload import Workload

_SPEC_BITS = 38
_ENV_BITS = 24


def revision_of(spec: EndpointSpec, inherited_env: Mapping[str, object]) -> int:
    """Two digests side by side, so that a revision tells its spec whichever shell applied it."""
    return _digest(spec.replica_settings(), _SPEC_BITS) << _ENV_BITS | _digest(inherited_env, _ENV_BITS)


def same_spec(revision: int, other: int) -> bool:
    return revision >> _ENV_BITS == other >> _ENV_BITS


def revise(pool: Pool, live: Workload, wanted: Workload) -> Workload:
    """The live endpoint as it is with the wanted one applied. Nothing is saved."""
    ready = [one.run.revision for one in replicas_of(pool, live) if one.run and one.is_ready]
    if same_spec(live.revision, wanted.revision):
        # Another shell is no reason to restart what works, but it may be the cure for what does not.
        may_cure = wanted.inherited_env and wanted.unix_user == live.unix_user
        if not may_cure or live.revision in ready or wanted.inherited_env == live.inherited_env:
            return _with_good_in_step(replace(live, spec=wanted.spec))
    elif wanted.unix_user != live.unix_user:
        raise Conflict(
            f"endpoint '{live.name}' runs as Unix user {live.unix_user}, and this change would run as "
            f"{wanted.unix_user}. Stop it, and apply again"
        )
    revision = next((one for one in ready if same_spec(one, wanted.revision)), wanted.revision)
    if revision == live.revision:
        revision ^= 1  # An adopted revision may since have launched replicas with another environment.
    return restored(pool, live, Version(wanted.serving, wanted.inherited_env, revision))


def restarted(pool: Pool, live: Workload) -> Workload:
    """The same spec, under a revision that none of its replicas has."""
    revision = revision_of(live.serving, {"restart": pool.random_hex(8)})
    return restored(pool, live, Version(live.serving, live.inherited_env, revision))


def restored(pool: Pool, live: Workload, version: Version) -> Workload:
    """With this version in force. Replicas that still run it are adopted."""
    revised = replace(live, spec=version.spec, inherited_env=version.inherited_env, revision=version.revision)
    revised = replace(revised, setbacks=0, not_before_ms=0, could_not_start=False)
    replicas = replicas_of(pool, live)
    serving = tuple(one.slot for one in replicas if one.is_ready)
    guaranteed = max(live.rollout.guaranteed, sum(one.is_guaranteed for one in replicas))
    revised = replace(revised, rollout=replace(live.rollout, guaranteed=guaranteed))
    priority = capped_priority(pool.spec, live.team, version.spec)
    return _with_good_in_step(replace(revised, priority=priority, serving_slots=serving))


def put_in_force(pool: Pool, live: Workload, revised: Workload, user: str, cause: str) -> None:
    pool.save_workload(revised)
    if replace(live, spec=revised.spec, rollout=revised.rollout) != revised:
        waiting.requeue(pool, revised)
    effect = "its replicas stay" if live.revision == revised.revision else "replicas of other versions go"
    pool.announce("updated", revised, f"{cause}; {effect}", user)


def _with_good_in_step(endpoint: Workload) -> Workload:
    """A change that needs no new replicas needs no trial. Any change ends the last failure."""
    before = endpoint.rollout
    good = before.good
    if good is not None and not endpoint.is_on_trial:
        good = replace(good, spec=endpoint.serving, inherited_env=endpoint.inherited_env)
    return replace(endpoint, rollout=Rollout(good, before.earlier, before.guaranteed))


def _digest(settings: Mapping[str, object], bits: int) -> int:
    text = json.dumps(dict(settings), sort_keys=True, default=str)
    return int(hashlib.sha256(text.encode()).hexdigest(), 16) % (1 << bits)
