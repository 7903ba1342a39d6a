"""`after` and `after_any`. A job waits only for what was live before it, so no cycle can form."""

from collections.abc import Collection
from dataclasses import replace

from gpupool.control.endpoints.replicas import replicas_of
from gpupool.control.pool import Pool
from gpupool.control.work import runs, waiting
from gpupool.domain.errors import Conflict, InvalidInput, did_you_mean
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.states import WorkloadState
from gpupool.domain.workload import Workload

DEPENDENCY_FAILED = "dependency_failed"


def resolved(pool: Pool, job: Workload, expected: Collection[str] = ()) -> Workload:
    """Its names become the ids of what has yet to end. `expected` names are passed over."""
    if not isinstance(job.spec, JobSpec):
        return job
    awaited: dict[str, list[str]] = {"after": [], "after_any": []}
    known, others = iter(job.prerequisites), []
    for key, ids in awaited.items():
        for position, name in enumerate(getattr(job.spec, key)):
            if name in expected:
                continue
            others.append(other := _named(pool, job.project, next(known, name), (key, position)))
            if other.ended_ms is None:
                ids.append(other.id)
            elif key == "after" and other.final_state is not WorkloadState.SUCCEEDED:
                raise Conflict(
                    f"it could never start: '{other.name}' has {other.final_state}. Restart that first, "
                    "or name it under `after_any`",
                    (key, position),
                )
    return replace(
        job,
        prerequisites=tuple(other.id for other in others),
        shares_files_of=next((other.uploads_id for other in others if _has_same_files(job, other)), None),
        awaited=tuple(awaited["after"]),
        awaited_ends=tuple(awaited["after_any"]),
    )


def _has_same_files(job: Workload, other: Workload) -> bool:
    is_theirs = (other.kind, other.project, other.unix_user) == ("job", job.project, job.unix_user)
    return is_theirs and job.spec.upload_id is not None and other.spec.upload_id == job.spec.upload_id


def advance(pool: Pool) -> int | None:
    """Oldest first, so a failure goes down a chain at once. Returns the present time if any was let go."""
    before = len(pool.held_back_ids)
    for job in sorted((pool.workloads[one] for one in pool.held_back_ids), key=lambda one: one.submitted_ms):
        others = [other for one in job.awaited if (other := pool.any_workload(one))]
        if failed := next(
            (one for one in others if one.final_state not in (None, WorkloadState.SUCCEEDED)), None
        ):
            reason = f"it was to run after '{failed.name}', which {failed.final_state}"
            runs.end_workload(pool, job, WorkloadState.FAILED, DEPENDENCY_FAILED, reason, pool.now_ms)
            continue
        awaited = tuple(one.id for one in others if one.ended_ms is None and not _serves(pool, one))
        ends = tuple(one for one in job.awaited_ends if one in pool.workloads)
        if (awaited, ends) != (job.awaited, job.awaited_ends):
            waiting.enqueue(pool, pool.save_workload(replace(job, awaited=awaited, awaited_ends=ends)))
    return pool.now_ms if len(pool.held_back_ids) < before else None


def why_held_back(pool: Pool, job: Workload) -> str:
    def goal(workload_id: str) -> str:
        return "be ready" if workload_id in pool.endpoint_ids else "succeed"

    waits = [*(f"{pool.name_of(one)} to {goal(one)}" for one in job.awaited[:3])]
    waits += (f"{pool.name_of(one)} to end" for one in job.awaited_ends[: 3 - len(waits)])
    more = len(job.awaited) + len(job.awaited_ends) - len(waits)
    return f"it waits for {', '.join(waits)}" + f", and for {more:,} more" * bool(more)


def _serves(pool: Pool, workload: Workload) -> bool:
    """One that has scaled to nothing wakes when it is called."""
    if workload.kind != "endpoint" or workload.stopped_by is not None:
        return False
    return workload.wanted_replicas == 0 or any(one.is_ready for one in replicas_of(pool, workload))


def _named(pool: Pool, project: str, name: str, field: tuple[str, int]) -> Workload:
    found = pool.any_workload(pool.names.get((project, name), name))
    found = found or next((one for one in pool.store.latest_named(name) if one.project == project), None)
    if found is None:
        hint = did_you_mean(name, [known for its, known in pool.names if its == project][:1000])
        raise InvalidInput(
            f"{field[0]}: project '{project}' has no job or endpoint called '{name[:80]}'.{hint} "
            "Submit that first, or put both in one file",
            field,
        )
    return found
