"""An array makes its tasks a few at a time, and ends when the last of them has."""

from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.work import runs, waiting
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.states import WorkloadState
from gpupool.domain.views.pool import TaskCounts
from gpupool.domain.workload import Workload

TASKS_FAILED = "tasks_failed"
MOST_WAITING = 64
"""Of each array. The rest need no record yet, and no place in a cluster's queue."""
_MOST_LOOKUPS = 500
"""In one cycle, for tasks that succeeded before a restart."""


def advance(pool: Pool) -> int | None:
    """Returns the present time if there is more to do at once."""
    has_more = False
    for array in [pool.workloads[one] for one in pool.array_ids]:
        if array.stopped_by is not None:
            runs.end_if_stopped(pool, array, pool.now_ms)
        elif not array.is_held_back:
            has_more |= _make_tasks(pool, array)
            _end_if_done(pool, pool.workloads[array.id])
    return pool.now_ms if has_more else None


def task_id(array: Workload, position: int) -> str:
    """Ids break the tie between tasks, which all have their array's age."""
    return f"{array.id}t{position:05d}"


def counts_of(pool: Pool, array: Workload) -> TaskCounts:
    live, total = pool.tasks_of(array.id), len(array.indices)
    running = sum(bool((run := pool.run_for(one.id)) and run.started_ms) for one in live)
    succeeded = array.tasks_made - len(live) - array.failures
    rest = total - running - succeeded - array.failures
    return TaskCounts(total=total, waiting=rest, running=running, succeeded=succeeded, failed=array.failures)


def _make_tasks(pool: Pool, array: Workload) -> bool:
    assert isinstance(array.spec, JobSpec)
    live, total, position = pool.tasks_of(array.id), len(array.indices), array.tasks_made
    room = MOST_WAITING - sum(pool.run_for(one.id) is None for one in live)
    room = min(room, (array.spec.max_parallel or total) - len(live))
    while room > 0 and position < min(total, array.tasks_made + _MOST_LOOKUPS):
        earlier = pool.any_workload(task_id(array, position)) if array.attempts > 1 else None
        if earlier is None or earlier.final_state is not WorkloadState.SUCCEEDED:
            waiting.enqueue(pool, pool.save_workload(_task(array, position, earlier)))
            room -= 1
        position += 1
    if position == array.tasks_made:
        return False
    pool.save_workload(replace(array, tasks_made=position))
    # Those that start in this cycle make room for more.
    return position < total


def _task(array: Workload, position: int, earlier: Workload | None) -> Workload:
    index = array.indices[position]
    variables = {"ID": array.id, "INDEX": str(index), "SIZE": str(len(array.indices))}
    return replace(
        array,
        id=task_id(array, position),
        # No name that people choose has a plus, so a task's is always free.
        name=f"{array.name}+{index}",
        inherited_env={
            **array.inherited_env,
            **{f"GPUPOOL_ARRAY_{key}": one for key, one in variables.items()},
        },
        array_id=array.id,
        attempts=earlier.attempts if earlier else 0,
        failures=0,
        tasks_made=0,
        last_problem="",
    )


def _end_if_done(pool: Pool, array: Workload) -> None:
    total = len(array.indices)
    if array.tasks_made < total or pool.tasks_of(array.id):
        return
    if array.failures:
        reason = f"{array.failures:,} of its {total:,} tasks did not succeed, last {array.last_problem}"
        runs.end_workload(pool, array, WorkloadState.FAILED, TASKS_FAILED, reason, pool.now_ms)
    else:
        runs.end_workload(pool, replace(array, exit_code=0), WorkloadState.SUCCEEDED, None, None, pool.now_ms)
