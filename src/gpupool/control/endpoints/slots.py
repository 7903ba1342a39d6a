"""Adds and retires replicas, so that an update or a move never takes capacity away."""

from collections.abc import Iterable
from dataclasses import replace

from gpupool.control.clusters import claims
from gpupool.control.demands import ask_of
from gpupool.control.endpoints.replicas import (
    Replica,
    firm,
    firm_demand_ids,
    firm_slots,
    replicas_of,
    worth_keeping,
)
from gpupool.control.pool import Pool
from gpupool.control.work import runs, waiting
from gpupool.domain.run import StopCause
from gpupool.domain.units import SECOND_MS
from gpupool.domain.workload import Workload
from gpupool.policy.demand import Holding, Phase
from gpupool.policy.handover import hand_over
from gpupool.policy.placement import choose_block

UNREADY_GRACE_MS = 10 * SECOND_MS
"""A replica that was never ready has nothing to drain or save."""


def reconcile(pool: Pool, endpoint: Workload, replicas: list[Replica], wanted: int) -> Workload:
    replicas = sorted(firm(replicas), key=worth_keeping, reverse=True)
    current = [replica for replica in replicas if not (replica.is_outgoing or replica.is_spent)]
    # Only a version that has yet to prove itself needs to settle.
    serving = sum(one.is_settled if endpoint.is_on_trial else one.is_ready for one in current)
    outgoing = [one for one in replicas if _serves_until_replaced(endpoint, one)][: max(0, wanted - serving)]
    # One more than wanted while replicas are replaced.
    room = min(wanted, wanted - len(outgoing) + 1)
    kept = sorted(replica.slot for replica in current[:room] + outgoing)
    missing = max(0, room - len(current))
    added = range(endpoint.next_slot, endpoint.next_slot + _due_now(pool, endpoint, kept, missing))
    endpoint = replace(
        endpoint,
        slots=(*kept, *added, *endpoint.spare_slots),
        next_slot=added.stop,
        moving_slot=endpoint.moving_slot if endpoint.moving_slot in kept else None,
    )
    if endpoint != pool.workloads[endpoint.id]:
        retire(pool, endpoint, (replica for replica in replicas if replica.slot not in kept))
    return endpoint


def retire(pool: Pool, endpoint: Workload, leavers: Iterable[Replica]) -> None:
    """Saves the endpoint, whose slots no longer have them. Their room goes to any replicas that wait."""
    waiting.enqueue(pool, pool.save_workload(endpoint))
    queued = pool.state.queue.demands
    for replica in leavers:
        waiting.withdraw(pool, endpoint.demand_id(replica.slot))
        if replica.run is None:
            continue
        why = (
            "it failed requests" if replica.is_spent else "replaced" if replica.is_outgoing else "scaled down"
        )
        was_ready = replica.run.startup_ms is not None or replica.is_ready
        runs.begin_stop(pool, replica.run, StopCause.RETIRED, why, None if was_ready else UNREADY_GRACE_MS)
        successor = next((queued[one] for one in firm_demand_ids(endpoint) if one in queued), None)
        leaver = pool.state.holdings[replica.run.demand_id]
        if (
            successor
            and leaver.placements
            and (claim := hand_over(pool.state, leaver, successor, pool.now_ms))
        ):
            claims.save(pool, claim)


def reenter_guarantee(pool: Pool, endpoint: Workload, wanted: int) -> Workload:
    """The blocks that its old replicas leave go to its new ones, ahead of the guarantee's other work."""
    if not endpoint.rollout.guaranteed:
        return endpoint
    replicas, state = replicas_of(pool, endpoint), pool.state
    owed = min(endpoint.rollout.guaranteed, wanted) - sum(replica.is_guaranteed for replica in replicas)
    for demand_id in (one for one in firm_demand_ids(endpoint) if state.knows(one) and not pool.run_for(one)):
        if owed <= 0 or (block := choose_block(state, ask_of(endpoint))) is None:
            break
        demand = state.remove(demand_id, pool.now_ms)._replace(ask=ask_of(endpoint))
        holding = Holding(demand, block.gpu_type, (block.carve(demand.ask),), Phase.RUNNING, pool.now_ms)
        runs.create(pool, state.hold(holding))
        owed -= 1
    endpoint = pool.workloads[endpoint.id]
    if owed > 0 or endpoint.is_on_trial or any(replica.is_outgoing for replica in replicas):
        return endpoint
    return pool.save_workload(replace(endpoint, rollout=replace(endpoint.rollout, guaranteed=0)))


def choose_mover(pool: Pool, endpoint: Workload, wanted: int) -> Workload:
    """A spilled replica can be evicted, so it moves into the guarantee when a block comes free."""
    if endpoint.spec.guarantee is None or len(firm_slots(endpoint)) != wanted:
        return endpoint
    replicas = firm(replicas_of(pool, endpoint))
    is_at_rest = all(replica.is_ready and not replica.is_outgoing for replica in replicas)
    spilled = [replica.slot for replica in replicas if not replica.is_guaranteed]
    if not is_at_rest or not spilled or choose_block(pool.state, ask_of(endpoint)) is None:
        return endpoint
    if any(ask.guarantee == endpoint.spec.guarantee for ask in pool.state.queue.lines):
        return endpoint
    return replace(endpoint, moving_slot=spilled[-1])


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
