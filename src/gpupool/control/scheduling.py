"""Asks the policy for a plan, and saves it as intent."""

from dataclasses import replace

from gpupool.control import blocks
from gpupool.control.pool import Pool
from gpupool.domain.reservation import Reservation
from gpupool.domain.run import Run, StopCause
from gpupool.domain.units import format_duration
from gpupool.domain.workload import workload_id_of
from gpupool.ledger.facts import EvictionFact
from gpupool.policy.decide import decide
from gpupool.policy.demand import BLOCK, Holding
from gpupool.policy.plan import Claim, Evict, Ground, Hurry, Obstacle, Start, Unclaim


def schedule(pool: Pool) -> int | None:
    """Returns when the passing of time alone calls for another decision."""
    verdicts_before = pool.state.verdicts
    plan = decide(pool.state, pool.now_ms)
    for step in plan.steps:
        match step:
            case Start(holding) if holding.demand.ask.priority == BLOCK:
                blocks.note_placed(pool, holding)
            case Start(holding):
                _create_run(pool, holding)
            case Claim(held):
                where = held.gpu_type, held.placements
                pool.save_reservation(Reservation(held.demand.id, *where, held.since_ms, held.deadline_ms))
            case Unclaim(demand_id, was_taken_over):
                pool.delete_reservation(demand_id)
                if was_taken_over:
                    pool.save_workload(replace(pool.workloads[workload_id_of(demand_id)], has_given_way=True))
            case Evict():
                _evict(pool, step)
            case Hurry(demand_id, deadline_ms):
                pool.save_run(replace(_run_for(pool, demand_id), deadline_ms=deadline_ms))
    for ask, verdict in pool.state.verdicts.items():
        before = verdicts_before.get(ask)
        is_new = before is None or before.obstacle is not verdict.obstacle
        if verdict.obstacle is Obstacle.OBSERVE_MODE and is_new and (head := pool.state.queue.head(ask)):
            victims = ", ".join(map(pool.name_of, verdict.others))
            subject = pool.workloads.get(workload_id_of(head.id)) or ask.guarantee or ""
            pool.announce("would_evict", subject, f"would evict {victims}, but eviction is in observe mode")
    return plan.next_ms


def _create_run(pool: Pool, holding: Holding) -> None:
    demand_id = holding.demand.id
    workload = pool.workloads[workload_id_of(demand_id)]
    workload = pool.save_workload(replace(workload, attempts=workload.attempts + 1))
    pool.delete_reservation(demand_id)
    run = Run(
        id=f"{workload.id}-{workload.attempts}",
        workload_id=workload.id,
        demand_id=demand_id,
        attempt=workload.attempts,
        revision=workload.revision,
        team=workload.team,
        priority=workload.priority,
        guarantee=workload.spec.guarantee,
        gpu_type=holding.gpu_type,
        placements=holding.placements,
        decided_ms=pool.now_ms,
        secret=pool.random_hex(32) if workload.kind == "endpoint" else "",
    )
    pool.save_run(run)


def _evict(pool: Pool, step: Evict) -> None:
    run = _run_for(pool, step.victim_id)
    victim = pool.workloads[run.workload_id]
    if step.ground is Ground.GUARANTEE:
        actor = f"guarantee {step.newcomer_id.split(':')[1]}"
        detail = f"evicted to make room for {actor}"
    else:
        newcomer = pool.workloads[workload_id_of(step.newcomer_id)]
        actor = newcomer.user
        why = (
            f"{newcomer.priority} priority"
            if step.ground is Ground.PRIORITY
            else f"quota of team {newcomer.team}"
        )
        detail = f"evicted by {newcomer.name} ({why})"
    run = replace(run, stop_cause=StopCause.EVICTED, detail=detail)
    pool.save_run(replace(run, stop_ms=pool.now_ms, deadline_ms=step.deadline_ms))
    pool.record(run.id, EvictionFact(pool.gpu_ids(run.placements), victim.name), pool.now_ms)
    grace = format_duration(step.deadline_ms - pool.now_ms)
    pool.announce("evicted", victim, f"{detail}, with {grace} to save", actor)


def _run_for(pool: Pool, demand_id: str) -> Run:
    run = pool.run_for(demand_id)
    if run is None:
        raise RuntimeError(f"the policy stopped {demand_id}, which has no run")
    return run
