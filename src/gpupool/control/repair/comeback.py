"""A job that a fault throws out keeps its sound nodes and gets the spare, whatever else is waiting."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.repair.round import Round
from gpupool.domain.run import Run
from gpupool.domain.units import SECOND_MS

_STARTS_WITHIN_MS = 30 * SECOND_MS


def expect(pool: Pool, run: Run) -> None:
    """With an empty queue there is no need, and a cluster is quicker to start it on open nodes."""
    if pool.workloads[run.workload_id].kind == "job" and pool.state.queue.lines:
        until_ms = max(pool.now_ms, run.deadline_ms or 0) + _STARTS_WITHIN_MS
        _keep(pool, (one.node for one in run.placements), (run.workload_id,), until_ms)


def hand_over(pool: Pool, spare: str) -> None:
    for record in [pool.node_records[name] for name in pool.repairs]:
        _keep(pool, (spare,), record.kept_for, record.kept_until_ms)


def release(this: Round) -> None:
    pool = this.pool
    for record in [one for one in pool.node_records.values() if one.kept_for]:
        awaited = tuple(one for one in record.kept_for if _is_awaited(pool, one))
        is_over = not awaited or this.has_come(record.kept_until_ms)
        pool.save_node_record(replace(record, kept_for=() if is_over else awaited))


def _keep(pool: Pool, names: Iterable[str], job_ids: Collection[str], until_ms: int) -> None:
    for record in map(pool.record_of, names if job_ids else ()):
        kept_for = tuple(sorted({*record.kept_for, *job_ids}))
        pool.save_node_record(
            replace(record, kept_for=kept_for, kept_until_ms=max(record.kept_until_ms, until_ms))
        )


def _is_awaited(pool: Pool, job_id: str) -> bool:
    return job_id in pool.workloads and all(run.stop_cause for run in pool.runs_of(job_id))
