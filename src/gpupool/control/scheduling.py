"""Asks the policy for a plan, and saves it as intent."""

from dataclasses import replace

from gpupool.control import blocks
from gpupool.control.clusters import claims
from gpupool.control.pool import Pool
from gpupool.control.work import runs
from gpupool.domain.clusters.foreign_job import Resistance
from gpupool.domain.run import Run, StopCause
from gpupool.domain.units import SECOND_MS, format_duration
from gpupool.domain.workload import workload_id_of
from gpupool.ledger.record.facts import EvictionFact
from gpupool.policy.decide import decide
from gpupool.policy.demand import BLOCK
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
                runs.create(pool, holding)
            case Claim(holding):
                claims.save(pool, holding)
            case Unclaim():
                _unclaim(pool, step)
            case Evict():
                _evict(pool, step)
            case Hurry(demand_id, deadline_ms) if demand_id not in pool.foreign:
                pool.save_run(replace(_run_for(pool, demand_id), deadline_ms=deadline_ms))
    for ask, verdict in pool.state.verdicts.items():
        before = verdicts_before.get(ask)
        is_new = before is None or before.obstacle is not verdict.obstacle
        if verdict.obstacle is Obstacle.OBSERVE_MODE and is_new and (head := pool.state.queue.head(ask)):
            victims = ", ".join(map(pool.name_of, verdict.others))
            subject = pool.workloads.get(workload_id_of(head.id)) or ask.guarantee or pool.name_of(head.id)
            pool.announce("would_evict", subject, f"would evict {victims}, but eviction is in observe mode")
    return plan.next_ms


def _unclaim(pool: Pool, step: Unclaim) -> None:
    pool.delete_reservation(step.demand_id)
    if step.was_unused:
        claims.note_stall(pool, step.demand_id)
    if step.was_taken_over and (workload := pool.workloads.get(workload_id_of(step.demand_id))):
        pool.save_workload(replace(workload, has_given_way=True))


def _evict(pool: Pool, step: Evict) -> None:
    actor, detail = _blame(pool, step)
    if foreigner := pool.foreign.get(step.victim_id):
        if pool.is_on_cluster:
            _record_eviction(pool, step, f"{step.victim_id}-{foreigner.job.started_ms}", foreigner.title)
            is_requeued = foreigner.job.resistance is Resistance.NONE
            detail += ", and requeued" if is_requeued else ", and only as the last resort"
        pool.announce("evicted", foreigner.title, detail, actor)
        return
    run = _run_for(pool, step.victim_id)
    victim = pool.workloads[run.workload_id]
    run = replace(run, stop_cause=StopCause.EVICTED, detail=detail)
    pool.save_run(replace(run, stop_ms=pool.now_ms, deadline_ms=step.deadline_ms))
    _record_eviction(pool, step, run.id, victim.name)
    grace = format_duration(step.deadline_ms - pool.now_ms)
    pool.announce("evicted", victim, f"{detail}, with {grace} to save", actor)


def _blame(pool: Pool, step: Evict) -> tuple[str, str]:
    """Who caused it, and why."""
    if step.ground is Ground.GUARANTEE:
        actor = f"guarantee {step.newcomer_id.split(':')[1]}"
        return actor, f"evicted to make room for {actor}"
    if foreigner := pool.foreign.get(step.newcomer_id):
        user, team, priority = foreigner.owner.user, foreigner.owner.team, foreigner.priority
    else:
        newcomer = pool.workloads[workload_id_of(step.newcomer_id)]
        user, team, priority = newcomer.user, newcomer.team, newcomer.priority
    why = f"{priority} priority" if step.ground is Ground.PRIORITY else f"quota of team {team}"
    return user, f"evicted by {pool.name_of(step.newcomer_id)} ({why})"


def _record_eviction(pool: Pool, step: Evict, subject: str, name: str) -> None:
    holding = pool.state.holdings[step.victim_id]
    fact = EvictionFact(pool.gpu_ids(holding.placements), name)
    if not pool.is_on_cluster:
        pool.record(subject, fact, pool.now_ms)
    # A cluster's times are whole seconds, so the newcomer may be on record from the start of this one.
    elif holding.since_ms < (second_ms := pool.now_ms - pool.now_ms % SECOND_MS):
        pool.record(subject, fact, second_ms - 1)
        pool.record_end(subject, EvictionFact, second_ms)


def _run_for(pool: Pool, demand_id: str) -> Run:
    run = pool.run_for(demand_id)
    if run is None:
        raise RuntimeError(f"the policy stopped {demand_id}, which has no run")
    return run
