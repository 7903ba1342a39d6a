"""A new version is on trial until it serves by itself. If it fails before that, the old one comes back."""

from collections.abc import Iterator
from dataclasses import replace

from gpupool.control.endpoints import revisions
from gpupool.control.endpoints.replicas import Replica, firm_slots, of_other_versions
from gpupool.control.endpoints.slots import UNREADY_GRACE_MS
from gpupool.control.pool import Pool
from gpupool.control.work import waiting
from gpupool.domain.rollout import Rollout, Version
from gpupool.domain.run import Run
from gpupool.domain.units import format_duration
from gpupool.domain.workload import Workload

# One may be bad luck.
_MOST_CRASHES = 1
_MOST_LOSSES = 2


def fair_start_ms(startup_ms: int) -> int:
    """How long a start may take, judged by an earlier one."""
    return startup_ms * 3 // 2


def way_back_ms(startup_ms: int) -> int:
    """From giving up on a new replica until an old one serves in its place."""
    return UNREADY_GRACE_MS + fair_start_ms(startup_ms)


def judge(pool: Pool, endpoint: Workload, replicas: list[Replica], unserved_since_ms: int | None) -> Workload:
    rollout = endpoint.rollout
    if rollout.good is None or not endpoint.is_on_trial:
        return endpoint
    if (failure := next(_failures(pool, endpoint, replicas, unserved_since_ms), None)) is None:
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
    startup_ms = max(one.run.startup_ms or 0 for one in replicas if one.run)
    version = Version(endpoint.serving, endpoint.inherited_env, endpoint.revision, startup_ms)
    rollout = Rollout(version, endpoint.rollout.earlier if is_restart else good, endpoint.rollout.guaranteed)
    if good is not None:
        pool.announce("rolled_out", endpoint, "every replica is a new one")
    return pool.save_workload(replace(endpoint, rollout=rollout))


def deadlines_ms(
    endpoint: Workload, replicas: list[Replica], unserved_since_ms: int | None
) -> list[int | None]:
    if not endpoint.is_on_trial:
        return []
    new_runs = _new_runs(endpoint, replicas)
    return [
        _give_up_ms(endpoint, new_runs, unserved_since_ms),
        *(_ready_by_ms(endpoint, run) for run in new_runs),
    ]


def _failures(
    pool: Pool, endpoint: Workload, replicas: list[Replica], unserved_since_ms: int | None
) -> Iterator[tuple[str, int | None]]:
    if endpoint.could_not_start:
        yield f"a new replica could not start: {endpoint.last_problem}", None
    if endpoint.setbacks > _MOST_LOSSES:
        yield (
            f"{endpoint.setbacks} replicas in a row were lost while starting: {endpoint.last_problem}",
            None,
        )
    new_runs, spent = (
        _new_runs(endpoint, replicas),
        {one.run.id for one in replicas if one.run and one.is_spent},
    )
    for run in new_runs:
        task = pool.reports[run.id].tasks[0] if run.id in pool.reports else None
        if task is not None and task.crashes > _MOST_CRASHES:
            yield f"replica {run.attempt} crashed {task.crashes} times: {task.problem}", run.attempt
        if run.id in pool.replica_health.failing or run.id in spent:
            yield f"replica {run.attempt} failed requests that other replicas answered", run.attempt
        if (ready_by_ms := _ready_by_ms(endpoint, run)) is not None and ready_by_ms <= pool.now_ms:
            limit = format_duration(endpoint.serving.ready_timeout_ms)
            yield f"replica {run.attempt} was not ready within {limit}", run.attempt
    if (give_up_ms := _give_up_ms(endpoint, new_runs, unserved_since_ms)) and give_up_ms <= pool.now_ms:
        cause = "no replica was ready, and the requests in the queue would have reached `queue_timeout`"
        yield cause, new_runs[0].attempt if new_runs else None


def _give_up_ms(endpoint: Workload, new_runs: list[Run], unserved_since_ms: int | None) -> int | None:
    """The last moment at which the old version, which served until this update, can save waiting requests."""
    good = endpoint.rollout.good
    if good is None or unserved_since_ms is None or not endpoint.serving_slots or not firm_slots(endpoint):
        return None
    spare_ms = endpoint.serving.queue_timeout_ms - way_back_ms(good.startup_ms)
    if spare_ms <= 0:
        return None
    first_start_ms = min((run.started_ms or run.decided_ms for run in new_runs), default=unserved_since_ms)
    return max(unserved_since_ms + spare_ms, first_start_ms + fair_start_ms(good.startup_ms))


def _new_runs(endpoint: Workload, replicas: list[Replica]) -> list[Run]:
    return [one.run for one in replicas if one.run and _is_of(one, endpoint.revision)]


def _is_of(replica: Replica, revision: int) -> bool:
    return replica.run is not None and replica.is_placed and replica.run.revision == revision


def _ready_by_ms(endpoint: Workload, run: Run) -> int | None:
    if run.started_ms is None or run.startup_ms is not None:
        return None
    return run.started_ms + endpoint.serving.ready_timeout_ms
