"""An endpoint's state, with its reason."""

from gpupool.control.endpoints.making_way import why_none_makes_way
from gpupool.control.endpoints.replicas import Replica, of_other_versions
from gpupool.control.pool import Pool
from gpupool.control.views.conditions import Condition, why_waiting
from gpupool.domain.states import WorkloadState
from gpupool.domain.workload import Workload
from gpupool.policy.plan import Obstacle

ROLLED_BACK = "rolled_back"


def endpoint_condition(pool: Pool, endpoint: Workload, replicas: list[Replica]) -> Condition:
    if endpoint.stopped_by is not None:
        return Condition(
            WorkloadState.DEGRADED, "stopped", f"stopped by {endpoint.stopped_by}; replicas are leaving"
        )
    condition = _of_replicas(pool, endpoint, replicas)
    if endpoint.rollout.failure and condition.code in (None, "starting"):
        return Condition(
            condition.state, ROLLED_BACK, f"the last update was undone: {endpoint.rollout.failure}"
        )
    return condition


def _of_replicas(pool: Pool, endpoint: Workload, replicas: list[Replica]) -> Condition:
    fewest = endpoint.serving.replicas.min
    if not replicas and endpoint.spare_slots:
        return Condition(WorkloadState.IDLE, "low_priority", "requests of low priority wait for free GPUs")
    if not replicas:
        return Condition(WorkloadState.IDLE if fewest == 0 else WorkloadState.STARTING)
    ready = sum(replica.is_ready for replica in replicas)
    troubles = [_trouble(pool, endpoint, replica) for replica in replicas]
    code, reason = next(filter(None, troubles), (None, None))
    if endpoint.is_on_trial or of_other_versions(endpoint, replicas):
        serving = (
            "the old replicas go on serving" if any(one.is_outgoing for one in replicas) and ready else None
        )
        parts = serving, reason, why_none_makes_way(pool, endpoint)
        return Condition(WorkloadState.UPDATING, code, reason and "; ".join(filter(None, parts)))
    if code is not None:
        has_run = ready or any(one.run for one in replicas) or endpoint.evictions or endpoint.setbacks
        return Condition(WorkloadState.DEGRADED if has_run else WorkloadState.STARTING, code, reason)
    if ready < max(1, fewest):
        return Condition(WorkloadState.STARTING, "starting", f"{ready} of {len(replicas)} replicas are ready")
    return Condition(WorkloadState.READY)


def _trouble(pool: Pool, endpoint: Workload, replica: Replica) -> tuple[str, str] | None:
    """None for a replica that serves, or is simply on its way."""
    run = replica.run
    if run is None:
        code, reason = why_waiting(pool, endpoint, endpoint.demand_id(replica.slot))
        return None if code in (Obstacle.QUEUED, Obstacle.EVICTING) else (code, f"a replica waits: {reason}")
    if run.stop_cause is not None:
        return run.stop_cause, f"replica {run.attempt} is leaving: {run.detail}"
    if replica.is_ready:
        is_failing = run.id in pool.replica_health.failing
        return ("failing", f"replica {run.attempt} fails requests, and is set aside") if is_failing else None
    report = pool.reports.get(run.id)
    if report is not None and report.tasks[0].crashes:
        return "crashed", f"replica {run.attempt} is being restarted: {report.tasks[0].problem}"
    return None
