"""Keeps each endpoint's replicas as many, and as new, as they should be."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from gpupool.control import runs, waiting
from gpupool.control.demands import ask_of
from gpupool.control.pool import Pool
from gpupool.domain.run import Run, StopCause
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.units import count_of
from gpupool.domain.workload import Workload
from gpupool.policy.autoscaler import Autoscaler
from gpupool.policy.demand import Phase
from gpupool.policy.placement import choose_block


class Replica(NamedTuple):
    slot: int
    run: Run | None
    is_ready: bool
    is_guaranteed: bool
    is_outgoing: bool
    """It runs an old spec, or is moving into the guarantee. It stays until its successor is ready."""

    @property
    def is_placed(self) -> bool:
        return self.run is not None and self.run.stop_cause is None


def replicas_of(pool: Pool, endpoint: Workload) -> list[Replica]:
    replicas = []
    for slot in endpoint.slots:
        run = pool.run_for(endpoint.demand_id(slot))
        if run is None or run.stop_cause is not None:
            replicas.append(Replica(slot, run, False, False, slot == endpoint.moving_slot))
            continue
        report = pool.reports.get(run.id)
        is_guaranteed = pool.state.holdings[run.demand_id].block is not None
        is_outgoing = run.revision != endpoint.revision or slot == endpoint.moving_slot
        replicas.append(
            Replica(slot, run, bool(report and report.tasks[0].ready), is_guaranteed, is_outgoing)
        )
    return replicas


class ReplicaKeeper:
    def __init__(self) -> None:
        self._autoscalers: dict[str, Autoscaler] = {}
        self._wanted: dict[str, int] = {}

    def keep(self, pool: Pool, loads: Mapping[str, int] | None) -> int | None:
        """Returns when an endpoint is next due to scale down."""
        autoscalers, wanted, due = {}, {}, []
        for endpoint_id in pool.endpoint_ids:
            endpoint = pool.workloads[endpoint_id]
            if endpoint.stopped_by is not None or not isinstance(endpoint.spec, EndpointSpec):
                continue
            count = self._wanted.get(endpoint_id, len(endpoint.slots))
            autoscaler = autoscalers[endpoint_id] = self._autoscalers.get(endpoint_id) or Autoscaler(count)
            load = None if loads is None else loads.get(endpoint_id, 0)
            wanted[endpoint_id] = autoscaler.wanted(endpoint.spec, load, pool.now_ms)
            if wanted[endpoint_id] != count and (endpoint.attempts or load):
                why = "" if load is None else f", with {count_of(load, 'request')} open"
                pool.announce(
                    "scaled", endpoint, f"from {count} to {count_of(wanted[endpoint_id], 'replica')}{why}"
                )
            _reconcile(pool, endpoint, wanted[endpoint_id])
            due.append(autoscaler.next_change_ms(endpoint.spec))
        self._autoscalers, self._wanted = autoscalers, wanted
        return min((at_ms for at_ms in due if at_ms is not None), default=None)


def _reconcile(pool: Pool, before: Workload, wanted: int) -> None:
    endpoint = _choose_mover(pool, before, wanted)
    replicas = sorted(replicas_of(pool, endpoint), key=_worth_keeping, reverse=True)
    current = [replica for replica in replicas if not replica.is_outgoing]
    serving = sum(replica.is_ready for replica in current)
    outgoing = [one for one in replicas if _serves_until_replaced(endpoint, one)][: max(0, wanted - serving)]
    # One more than wanted while replicas are replaced, so that an update never takes capacity away.
    room = min(wanted, wanted - len(outgoing) + 1)
    kept = sorted(replica.slot for replica in current[:room] + outgoing)
    missing = max(0, room - len(current))
    added = range(endpoint.next_slot, endpoint.next_slot + _due_now(pool, endpoint, kept, missing))
    endpoint = replace(
        endpoint,
        slots=(*kept, *added),
        next_slot=added.stop,
        moving_slot=endpoint.moving_slot if endpoint.moving_slot in kept else None,
    )
    if endpoint == before:
        return
    pool.save_workload(endpoint)
    for replica in replicas:
        if replica.slot in kept:
            continue
        waiting.withdraw(pool, endpoint.demand_id(replica.slot))
        if replica.run is not None:
            runs.begin_stop(
                pool, replica.run, StopCause.RETIRED, "replaced" if replica.is_outgoing else "scaled down"
            )
    waiting.enqueue(pool, endpoint)


def _serves_until_replaced(endpoint: Workload, replica: Replica) -> bool:
    """Also while it is restarted in place. One that was down already makes way for what may mend it."""
    has_served = replica.slot in endpoint.serving_slots or replica.slot == endpoint.moving_slot
    return replica.is_outgoing and replica.is_placed and (replica.is_ready or has_served)


def _due_now(pool: Pool, endpoint: Workload, kept: list[int], missing: int) -> int:
    """A successor waits for the block that an old replica is leaving, or it would spill and start twice."""
    guarantee = endpoint.spec.guarantee
    if guarantee is None or not missing:
        return missing
    staying, vacating = {endpoint.demand_id(slot) for slot in kept}, 0
    for run in pool.runs_of(endpoint.id):
        holding = pool.state.holdings[run.demand_id]
        if run.guarantee == guarantee and run.revision != endpoint.revision and run.demand_id not in staying:
            vacating += holding.block is not None and holding.phase is not Phase.STUCK
    return max(missing - vacating, 0 if choose_block(pool.state, ask_of(endpoint)) is None else 1)


def _choose_mover(pool: Pool, endpoint: Workload, wanted: int) -> Workload:
    """A spilled replica can be evicted, so it moves into the guarantee when a block comes free."""
    if endpoint.spec.guarantee is None or len(endpoint.slots) != wanted:
        return endpoint
    replicas = replicas_of(pool, endpoint)
    is_settled = all(replica.is_ready and not replica.is_outgoing for replica in replicas)
    spilled = [replica.slot for replica in replicas if not replica.is_guaranteed]
    if not is_settled or not spilled or choose_block(pool.state, ask_of(endpoint)) is None:
        return endpoint
    if any(ask.guarantee == endpoint.spec.guarantee for ask in pool.state.queue.lines):
        return endpoint
    return replace(endpoint, moving_slot=spilled[-1])


def _worth_keeping(replica: Replica) -> tuple[bool, bool, bool, int]:
    return replica.is_ready, replica.is_placed, replica.is_guaranteed, -replica.slot
