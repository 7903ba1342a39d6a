"""Jobs that run for ever in Slurm's accounting, since slurmctld crashed and forgot them or their end."""

from collections.abc import Collection
from dataclasses import replace

from gpupool.domain.clusters.history import Allocation, History
from gpupool.engines.slurm.commands import Commands
from gpupool.engines.slurm.notation import parse_time_ms
from gpupool.engines.slurm.observing.queue import Job, read_some

_MOST_ASKED = 500


def with_ends(commands: Commands, history: History, running_ids: Collection[str]) -> History:
    """`running_ids` are from before the history was read, so that no job is doubted for having just ended."""
    unended = [one for one in history.allocations if one.end_ms is None]
    # An id that is there twice was given out anew.
    newest_ms = {one.engine_id: one.submitted_ms for one in sorted(unended, key=lambda one: one.submitted_ms)}
    doubted = [
        one
        for one in unended
        if one.engine_id not in running_ids or one.submitted_ms < newest_ms[one.engine_id]
    ][:_MOST_ASKED]
    if not doubted or not history.is_complete:
        return history
    jobs = read_some(commands, {one.engine_id for one in doubted})
    known = {(job.id, parse_time_ms(job.submit_time)): job for job in jobs}
    ended = {one.key: _ended(one, known.get((one.engine_id, one.submitted_ms))) for one in doubted}
    return replace(history, allocations=tuple(ended.get(one.key, one) for one in history.allocations))


def _ended(allocation: Allocation, job: Job | None) -> Allocation:
    """One whose end nobody knows is billed nothing, as `sacctmgr show runawayjobs` would have it."""
    if job is not None and job.holds_gpus:
        return allocation
    end_ms = None if job is None or job.waits else parse_time_ms(job.end_time)
    return replace(allocation, end_ms=max(allocation.start_ms, end_ms or 0), was_cut_off=True)
