"""Translates the pool's records into the policy's terms."""

from gpupool.domain.reservation import Reservation
from gpupool.domain.run import Run
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.workload import Workload
from gpupool.policy.demand import Ask, Demand, Holding, Phase
from gpupool.policy.rules import Rules, wanted_blocks
from gpupool.policy.seating import vacated
from gpupool.policy.state import PoolState
from gpupool.store.changes import Snapshot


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


def rebuild_state(snapshot: Snapshot, recently_ended: list[Run], now_ms: int) -> PoolState:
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
                demand = Demand(demand_id, ask_of(workload), workload.submitted_ms)
                _restore(state, demand, reservations.get(demand_id))
    for run in recently_ended:
        if not run.guaranteed and run.ended_ms is not None:
            state.note_past_use(run.team, run.gpus, run.decided_ms, run.ended_ms)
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
    ask = ask_of(workload)._replace(
        team=run.team, priority=run.priority.level, guarantee=run.guarantee, gpus=gpus
    )
    demand = Demand(run.demand_id, ask, workload.submitted_ms)
    phase = Phase.RUNNING if run.deadline_ms is None else Phase.STOPPING
    holding = Holding(demand, run.gpu_type, run.placements, phase, run.decided_ms, run.deadline_ms)
    return vacated(holding) if run.is_vacated else holding
