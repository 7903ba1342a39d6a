"""A new version is on trial until it serves by itself. If it fails before that, the old one comes back."""

from collections.abc import Iterator
from dataclasses import replace

from gpupool.control import waiting
from gpupool.control.endpoints import revisions
from gpupool.control.endpoints.replicas import Replica, of_other_versions
from gpupool.control.pool import Pool
from gpupool.domain.rollout import Rollout
from gpupool.domain.run import Run
from gpupool.domain.units import format_duration
from gpupool.domain.workload import Workload

# One may be bad luck.
_MOST_CRASHES = 1


def judge(pool: Pool, endpoint: Workload, replicas: list[Replica]) -> Workload:
    rollout = endpoint.rollout
    if rollout.give_up_ms is not None and (
        not endpoint.is_on_trial or any(one.is_settled for one in replicas)
    ):
        endpoint = pool.save_workload(replace(endpoint, rollout=replace(rollout, give_up_ms=None)))
    if rollout.good is None or not endpoint.is_on_trial:
        return endpoint
    if (failure := next(_failures(pool, endpoint, replicas), None)) is None:
        return endpoint
    cause, attempt = failure
    restored = revisions.restored(pool, endpoint, rollout.good)
    serving = tuple(one.slot for one in replicas if one.is_settled or _is_of(one, rollout.good.revision))
    rollout = replace(restored.rollout, failure=cause, failed_attempt=attempt)
    endpoint = pool.save_workload(replace(restored, rollout=rollout, serving_slots=serving))
    waiting.requeue(pool, endpoint)
    pool.announce("rolled_back", endpoint, f"the update failed, and is undone: {cause}")
    return endpoint


def pass_if_proven(pool: Pool, endpoint: Workload, replicas: list[Replica]) -> Workload:
    """A first version has nothing to replace, and needs only to be ready."""
    good = endpoint.rollout.good
    if good is not None and not endpoint.is_on_trial:
        return endpoint
    is_proven = any(one.is_ready if good is None else one.is_settled for one in replicas)
    if not is_proven or of_other_versions(endpoint, replicas):
        return endpoint
    # A restart is no step that `rollback` would want to take back.
    is_restart = good is not None and revisions.same_spec(good.revision, endpoint.revision)
    rollout = Rollout(revisions.version_of(endpoint), endpoint.rollout.earlier if is_restart else good)
    if good is not None:
        pool.announce("rolled_out", endpoint, "every replica is a new one")
    return pool.save_workload(replace(endpoint, rollout=rollout))


def deadlines_ms(endpoint: Workload, replicas: list[Replica]) -> list[int | None]:
    if not endpoint.is_on_trial:
        return []
    new_runs = _new_runs(endpoint, replicas)
    return [endpoint.rollout.give_up_ms, *(_ready_by_ms(endpoint, run) for run in new_runs)]


def _failures(pool: Pool, endpoint: Workload, replicas: list[Replica]) -> Iterator[tuple[str, int | None]]:
    if endpoint.could_not_start:
        yield f"a new replica could not start: {endpoint.last_problem}", None
    new_runs = _new_runs(endpoint, replicas)
    for run in new_runs:
        task = pool.reports[run.id].tasks[0] if run.id in pool.reports else None
        if task is not None and task.crashes > _MOST_CRASHES:
            yield f"replica {run.attempt} crashed {task.crashes} times: {task.problem}", run.attempt
        if run.id in pool.failing_runs:
            yield f"replica {run.attempt} failed requests that other replicas answered", run.attempt
        if (ready_by_ms := _ready_by_ms(endpoint, run)) is not None and ready_by_ms <= pool.now_ms:
            limit = format_duration(endpoint.serving.ready_timeout_ms)
            yield f"replica {run.attempt} was not ready within {limit}", run.attempt
    give_up_ms = endpoint.rollout.give_up_ms
    if give_up_ms is not None and give_up_ms <= pool.now_ms and not any(one.is_ready for one in replicas):
        cause = "no new replica was ready within half of `queue_timeout`, and requests had no other to go to"
        yield cause, new_runs[0].attempt if new_runs else None


def _new_runs(endpoint: Workload, replicas: list[Replica]) -> list[Run]:
    return [one.run for one in replicas if one.run and _is_of(one, endpoint.revision)]


def _is_of(replica: Replica, revision: int) -> bool:
    return replica.run is not None and replica.is_placed and replica.run.revision == revision


def _ready_by_ms(endpoint: Workload, run: Run) -> int | None:
    if run.started_ms is None or run.ready_ms is not None:
        return None
    return run.started_ms + endpoint.serving.ready_timeout_ms
