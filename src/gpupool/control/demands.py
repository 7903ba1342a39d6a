"""Translates the pool's records into the policy's terms."""

from collections.abc import Iterable

from gpupool.domain.priority import Priority
from gpupool.domain.reservation import Reservation
from gpupool.domain.run import Run
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.workload import Workload
from gpupool.policy.demand import Ask, Demand, Holding, Phase
from gpupool.policy.rules import Rules, wanted_blocks
from gpupool.policy.seating import vacated
from gpupool.policy.state import PoolState
from gpupool.store.changes import Snapshot

_LAST_IN_LINE_MS = 1 << 60
"""In place of a spare replica's age, so that its team's jobs of the same priority go first."""


def is_spare(workload: Workload, demand_id: str) -> bool:
    """Whether it is a replica that only requests of low priority call for."""
    return bool(workload.spare_slots) and int(demand_id.partition(":")[2]) in workload.spare_slots


def priority_of(workload: Workload, demand_id: str) -> Priority:
    return Priority.LOW if is_spare(workload, demand_id) else workload.priority


def guarantee_of(workload: Workload, demand_id: str) -> str | None:
    """A spare replica stays out of it, since nothing could evict it there."""
    return None if is_spare(workload, demand_id) else workload.spec.guarantee


def demand_of(workload: Workload, demand_id: str) -> Demand:
    ask = ask_of(workload)
    if not is_spare(workload, demand_id):
        return Demand(demand_id, ask, workload.submitted_ms)
    # With siblings, a cluster would be made to keep a node for it, so as to spread them.
    ask = ask._replace(priority=Priority.LOW.level, guarantee=None, siblings=None, evicts=False)
    return Demand(demand_id, ask, _LAST_IN_LINE_MS)


def ask_of(workload: Workload) -> Ask:
    spec = workload.spec
    ask = Ask(
        team=workload.team,
        priority=workload.priority.level,
        gpus=spec.gpus.gpus,
        gpu_type=spec.gpus.gpu_type or workload.gpu_type,
        millicpus=None if spec.cpus is None else round(spec.cpus * 1000),
        memory_mib=spec.memory_mib,
        guarantee=spec.guarantee,
        grace_ms=spec.grace_ms,
        restart_ms=spec.restart_time_ms,
        evicts=not workload.could_not_start,
    )
    if isinstance(spec, JobSpec):
        return ask._replace(
            nodes=spec.nodes,
            time_limit_ms=spec.time_limit_ms,
            has_given_way=workload.has_given_way,
            was_set_back=workload.setbacks > 0,
        )
    # Replicas stand in for one another, so each counts as one that has given way.
    return ask._replace(
        siblings=workload.id, grace_ms=spec.drain_timeout_ms + spec.grace_ms, has_given_way=True
    )


def rebuild_state(
    snapshot: Snapshot, recent_use: Iterable[tuple[str, int, int, int]], now_ms: int
) -> PoolState:
    state = PoolState(Rules.of(snapshot.policy))
    for node in snapshot.nodes:
        state.set_node(node)
    reservations = {reservation.demand_id: reservation for reservation in snapshot.reservations}
    workloads = {workload.id: workload for workload in snapshot.workloads}
    for demand in wanted_blocks(snapshot.policy):
        _restore(state, demand, reservations.get(demand.id))
    for run in snapshot.runs:
        state.hold(holding_of(run, workloads[run.workload_id]))
    for workload in snapshot.workloads:
        for demand_id in workload.demand_ids:
            if not state.knows(demand_id) and (demand_id in reservations or workload.not_before_ms <= now_ms):
                _restore(state, demand_of(workload, demand_id), reservations.get(demand_id))
    for use in recent_use:
        state.note_past_use(*use)
    return state


def _restore(state: PoolState, demand: Demand, reservation: Reservation | None) -> None:
    if reservation is None:
        state.enqueue(demand)
        return
    phase = Phase.RUNNING if reservation.expires_ms is None else Phase.CLAIMED
    where = reservation.gpu_type, reservation.placements
    state.hold(Holding(demand, *where, phase, reservation.since_ms, reservation.expires_ms))


def holding_of(run: Run, workload: Workload) -> Holding:
    # The workload's spec or team may have changed since the run began.
    gpus = len(run.placements[0].gpus) if run.placements else 0
    demand = demand_of(workload, run.demand_id)
    ask = demand.ask._replace(team=run.team, priority=run.priority.level, guarantee=run.guarantee, gpus=gpus)
    demand = demand._replace(ask=ask)
    phase = Phase.RUNNING if run.deadline_ms is None else Phase.STOPPING
    holding = Holding(demand, run.gpu_type, run.placements, phase, run.decided_ms, run.deadline_ms)
    return vacated(holding) if run.is_vacated else holding
