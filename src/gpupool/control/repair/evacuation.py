"""Gets the work off a node, as gently as the fault allows."""

from dataclasses import replace
from typing import get_args

from gpupool.control import blocks
from gpupool.control.pool import Pool
from gpupool.control.repair import comeback
from gpupool.control.repair.round import Round
from gpupool.control.work import runs
from gpupool.domain.health.rule import Urgency
from gpupool.domain.run import Run, StopCause
from gpupool.domain.units import SECOND_MS
from gpupool.policy.demand import BLOCK, Phase

URGENCIES = get_args(Urgency)
FATAL_GRACE_MS = 3 * SECOND_MS
"""The other nodes of a gang wait for a peer that is gone, and cannot save."""


def runs_on(pool: Pool, name: str) -> list[Run]:
    return [run for run in pool.runs.values() if any(one.node == name for one in run.placements)]


def stop_at_once(pool: Pool, name: str, why: str) -> None:
    for run in runs_on(pool, name):
        is_news = run.stop_cause in (None, StopCause.PEER_ENDED)
        runs.begin_stop(pool, run, StopCause.NODE_FAULT, why)
        run = pool.runs[run.id]
        if run.stop_cause is StopCause.PEER_ENDED:
            run = replace(run, stop_cause=StopCause.NODE_FAULT, detail=why)
        deadline_ms = min(run.deadline_ms or 0, pool.now_ms + FATAL_GRACE_MS)
        pool.save_run(replace(run, deadline_ms=deadline_ms))
        pool.state.begin_stop(run.demand_id, deadline_ms)
        if is_news:
            comeback.expect(pool, pool.runs[run.id])


def move_work(this: Round, name: str, urgency: Urgency) -> None:
    """Blocks go first, so that they have their pick of the room. Others' jobs are left to finish."""
    pool, repair = this.pool, this.pool.repairs[name]
    why = f"node {name} is drained: {repair.fault or pool.record_of(name).maintenance or 'for a test'}"
    if urgency == "now":
        stop_at_once(pool, name, why)
        return
    # On a cluster a block's work would end with its holder, so there the block follows its work.
    for tenant in sorted(pool.state.nodes[name].tenants) if not pool.is_on_cluster else ():
        if pool.state.holdings[tenant].demand.ask.priority == BLOCK:
            pool.state.enqueue(blocks.release(pool, tenant))
    for run in runs_on(pool, name):
        workload = pool.workloads[run.workload_id]
        if workload.kind == "endpoint":
            _move_replica(this, run, repair.step_ms, why)
        elif urgency == "after-checkpoint" and run.stop_cause is None:
            runs.begin_stop(pool, run, StopCause.NODE_FAULT if repair.fault else StopCause.RETIRED, why)
            if repair.fault:
                comeback.expect(pool, pool.runs[run.id])


def is_empty(pool: Pool, name: str, but_for_stuck: bool = False) -> bool:
    holdings = pool.state.holdings
    held = [holdings[tenant] for tenant in pool.state.nodes[name].tenants]
    held += [holdings[run.demand_id] for run in runs_on(pool, name) if not run.is_vacated]
    return all(but_for_stuck and one.phase is Phase.STUCK for one in held) and not is_examined(pool, name)


def is_examined(pool: Pool, name: str) -> bool:
    return any(one.exam and name in one.exam.nodes for one in pool.repairs.values())


def _move_replica(this: Round, run: Run, since_ms: int, why: str) -> None:
    """It serves until its successor is ready, but not for longer than one may take to start."""
    pool = this.pool
    endpoint, report = pool.workloads[run.workload_id], pool.reports.get(run.id)
    slot = next((one for one in endpoint.slots if endpoint.demand_id(one) == run.demand_id), None)
    is_ready = report is not None and report.tasks[0].ready
    if slot is None or not is_ready or this.has_come(since_ms + endpoint.serving.ready_timeout_ms):
        runs.begin_stop(pool, run, StopCause.RETIRED, why)
    elif endpoint.moving_slot is None:
        pool.save_workload(replace(endpoint, moving_slot=slot))
