"""A job often crashes of a node's fault before that is known. It is requeued like any other victim."""

from dataclasses import replace

from gpupool.control.flows.reopening import can_reopen, reopen_what_followed, reopened
from gpupool.control.pool import Pool
from gpupool.control.repair import comeback
from gpupool.control.work import runs, waiting
from gpupool.domain.run import Outcome
from gpupool.domain.states import WorkloadState


def pardon(pool: Pool, node: str, since_ms: int, why: str) -> None:
    for run in pool.store.runs_ended_since(since_ms):
        if run.outcome is not Outcome.FAILED or all(one.node != node for one in run.placements):
            continue
        workload = pool.workloads.get(run.workload_id) or pool.store.workload(run.workload_id)
        if workload is None or workload.kind != "job" or run.started_ms is None or workload.stopped_by:
            continue
        is_live = workload.id in pool.workloads
        has_failed_of_it = (workload.final_state, workload.attempts) == (WorkloadState.FAILED, run.attempt)
        if not is_live and (not has_failed_of_it or not can_reopen(pool, workload)):
            continue
        pool.correct_ended_run(lost := replace(run, outcome=Outcome.LOST, detail=why))
        if (saved_ms := pool.unsaved_since_ms.get(run.id)) is not None:
            runs.record_loss(pool, workload, lost, saved_ms)
        workload = replace(workload, failures=max(0, workload.failures - 1), last_problem=why)
        if not is_live:
            reopen_what_followed(pool, workload)
            workload = replace(reopened(workload), not_before_ms=0)
            pool.announce("requeued", workload, f"its failure was no fault of its own: {why}")
        workload = pool.save_workload(workload)
        comeback.expect(pool, run)
        waiting.enqueue(pool, workload)
