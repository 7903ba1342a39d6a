"""A failure that turns out to be a node's is taken back, and so is all that followed from it."""

from dataclasses import replace

from gpupool.control.flows.arrays import TASKS_FAILED
from gpupool.control.flows.dependencies import DEPENDENCY_FAILED
from gpupool.control.pool import Pool
from gpupool.domain.workload import Workload


def reopened(ended: Workload) -> Workload:
    return replace(ended, ended_ms=None, final_state=None, reason_code=None, reason=None, exit_code=None)


def can_reopen(pool: Pool, ended: Workload) -> bool:
    if (ended.project, ended.name) in pool.names:
        return False
    if (array := pool.any_workload(ended.array_id) if ended.array_id else None) is None:
        return True
    # After a restart, an array comes to its task again by itself.
    if array.stopped_by is not None or ended.submitted_ms != array.submitted_ms:
        return False
    return array.ended_ms is None or (array.reason_code == TASKS_FAILED and can_reopen(pool, array))


def reopen_what_followed(pool: Pool, ended: Workload) -> None:
    pardoned = {ended.id}
    if ended.array_id and (array := pool.any_workload(ended.array_id)):
        pool.save_workload(replace(reopened(array), failures=array.failures - 1))
        pardoned.add(array.id)
    followers = pool.store.workloads_ended_for([DEPENDENCY_FAILED], ended.ended_ms or 0)
    for job in sorted(followers, key=lambda one: one.submitted_ms):
        if pardoned.intersection(job.awaited) and can_reopen(pool, job):
            pool.announce("requeued", pool.save_workload(reopened(job)), "what it waits for runs again")
            pardoned.add(job.id)
