"""An update on a full pool: with no room for one more replica, an old one leaves first."""

from dataclasses import replace

from gpupool.control.demands import ask_of
from gpupool.control.endpoints import slots
from gpupool.control.endpoints.replicas import (
    Replica,
    firm_demand_ids,
    of_other_versions,
    replicas_of,
    worth_keeping,
)
from gpupool.control.endpoints.trial import fair_start_ms, way_back_ms
from gpupool.control.pool import Pool
from gpupool.domain.units import SECOND_MS, format_duration
from gpupool.domain.workload import Workload
from gpupool.policy.handover import holds_as_firmly, would_fit
from gpupool.policy.plan import Obstacle

_NO_ROOM = frozenset(
    {Obstacle.CAPACITY, Obstacle.TEAM_LIMIT, Obstacle.HELD, Obstacle.MIN_RUNTIME, Obstacle.OBSERVE_MODE}
)


def patience_ms(pool: Pool) -> int:
    """A cluster must first judge a replica before it may evict for itself."""
    return (5 if pool.is_on_cluster else 1) * SECOND_MS


def is_blocked(pool: Pool, endpoint: Workload) -> bool:
    """A new replica finds no room, and nothing of the endpoint is on its way in or out."""
    state, live_runs = pool.state, pool.runs_of(endpoint.id)
    if all(run.revision == endpoint.revision for run in live_runs):
        return False
    if any(run.stop_cause for run in live_runs) or state.claims.intersection(endpoint.demand_ids):
        return False
    queued = (state.queue.demands[one] for one in firm_demand_ids(endpoint) if one in state.queue.demands)
    return any((verdict := state.verdicts.get(one.ask)) and verdict.obstacle in _NO_ROOM for one in queued)


def make_way(pool: Pool, endpoint: Workload, replicas: list[Replica]) -> Workload:
    """One at a time, and only once every new replica so far has settled."""
    if any(one.is_placed and not one.is_outgoing and not one.is_settled for one in replicas):
        return endpoint
    leaver = _leaver(pool, endpoint, replicas) if is_blocked(pool, endpoint) else None
    if leaver is None or leaver.run is None or _risk(pool, endpoint, leaver, replicas):
        return endpoint
    effect = "; requests wait in the queue meanwhile" if _is_last(leaver, replicas) else ""
    endpoint = replace(endpoint, slots=tuple(slot for slot in endpoint.slots if slot != leaver.slot))
    slots.retire(pool, endpoint, [leaver])
    pool.announce(
        "updating", endpoint, f"no GPUs are free, so replica {leaver.run.attempt} makes way{effect}"
    )
    return endpoint


def why_none_makes_way(pool: Pool, endpoint: Workload) -> str | None:
    if not is_blocked(pool, endpoint):
        return None
    replicas = replicas_of(pool, endpoint)
    leaver = _leaver(pool, endpoint, replicas)
    if leaver is None:
        return "no old replica would leave room for a new one"
    return _risk(pool, endpoint, leaver, replicas)


def _leaver(pool: Pool, endpoint: Workload, replicas: list[Replica]) -> Replica | None:
    ask, holdings = ask_of(endpoint), pool.state.holdings
    old = sorted(of_other_versions(endpoint, replicas), key=worth_keeping)
    # One that a cluster has already taken its GPUs from has no room to give.
    seated = (one for one in old if holdings[endpoint.demand_id(one.slot)].placements)
    return next(
        (one for one in seated if would_fit(pool.state, holdings[endpoint.demand_id(one.slot)], ask)), None
    )


def _is_last(leaver: Replica, replicas: list[Replica]) -> bool:
    return not any(one.is_ready for one in replicas if one.slot != leaver.slot)


def _risk(pool: Pool, endpoint: Workload, leaver: Replica, replicas: list[Replica]) -> str | None:
    """Why the old version might not get back in time, should the new one fail."""
    is_last, spec = _is_last(leaver, replicas), endpoint.serving
    old = pool.state.holdings[endpoint.demand_id(leaver.slot)]
    others_wait = pool.state.queue.demands.keys() - endpoint.demand_ids
    if (
        endpoint.is_on_trial
        and (is_last or others_wait)
        and not holds_as_firmly(pool.state, old, ask_of(endpoint))
    ):
        return (
            "a new replica is smaller or of lower priority, so other work could take the room of an old one "
            "that made way. Free GPUs, or stop the endpoint and apply again"
        )
    if not is_last or leaver.run is None or leaver.run.startup_ms is None:
        return None
    startup_ms = leaver.run.startup_ms
    leaving_ms = old.demand.ask.grace_ms
    needed_ms = leaving_ms + fair_start_ms(startup_ms) + way_back_ms(startup_ms)
    if needed_ms <= spec.queue_timeout_ms:
        return None
    return (
        f"the only replica took {_rounded_up(startup_ms)} to start, so requests could time out if it "
        f"made way. Free GPUs, or raise `queue_timeout` to {_rounded_up(needed_ms)}"
    )


def _rounded_up(duration_ms: int) -> str:
    return format_duration(-(-duration_ms // SECOND_MS) * SECOND_MS)
