"""How jobs and endpoints look from outside."""

from collections.abc import Mapping

from gpupool.control.endpoints.condition import endpoint_condition
from gpupool.control.endpoints.replicas import replicas_of
from gpupool.control.flows import arrays, dependencies
from gpupool.control.pool import Pool
from gpupool.control.views.conditions import Condition, why_waiting
from gpupool.control.work.runs import describe_end
from gpupool.domain.instants import to_datetime
from gpupool.domain.run import Run
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.states import WorkloadState
from gpupool.domain.units import count_of
from gpupool.domain.views.pool import PlacementInfo, RunInfo, TaskCounts, WorkloadDetail, WorkloadInfo
from gpupool.domain.workload import Workload
from gpupool.policy.idleness import IDLE_POLICY
from gpupool.policy.reasons import Worded
from gpupool.policy.standing import standing_of

MAX_RUNS_SHOWN = 100


def workload_info(pool: Pool, workload: Workload, worded: Worded | None = None) -> WorkloadInfo:
    spec = workload.spec
    replicas = [] if isinstance(spec, JobSpec) else replicas_of(pool, workload)
    tasks = arrays.counts_of(pool, workload) if workload.indices else None
    if workload.final_state is WorkloadState.STOPPED and workload.stopped_by == IDLE_POLICY:
        condition = Condition(workload.final_state, "idle", f"{workload.reason}: it left its GPUs idle")
    elif workload.final_state is not None:
        condition = Condition(workload.final_state, workload.reason_code, workload.reason)
    elif isinstance(spec, EndpointSpec):
        condition = endpoint_condition(pool, workload, replicas)
    elif workload.is_held_back:
        condition = Condition(WorkloadState.WAITING, "dependency", dependencies.why_held_back(pool, workload))
    elif tasks:
        condition = _array_condition(pool, workload, tasks)
    else:
        condition = _job_condition(pool, workload, worded)
    if isinstance(spec, JobSpec):
        gpus, restarts = 0 if tasks else spec.gpus.gpus * spec.nodes, max(0, workload.attempts - 1)
    else:
        live_runs = pool.runs_of(workload.id)
        crashes = sum(pool.reports[run.id].tasks[0].crashes for run in live_runs if run.id in pool.reports)
        gpus, restarts = sum(run.gpus for run in live_runs), crashes + workload.evictions + workload.failures
    return WorkloadInfo(
        id=workload.id,
        name=workload.name,
        kind=workload.kind,
        state=condition.state,
        reason=condition.reason,
        reason_code=condition.code,
        project=workload.project,
        team=workload.team,
        user=workload.user,
        priority=workload.priority,
        guarantee=spec.guarantee,
        gpus=gpus,
        restarts=restarts,
        evictions=workload.evictions,
        exit_code=workload.exit_code,
        submitted_at=to_datetime(workload.submitted_ms, pool.spec.zone),
        ended_at=pool.local_time(workload.ended_ms),
        replicas=None if isinstance(spec, JobSpec) else len(replicas),
        ready_replicas=None if isinstance(spec, JobSpec) else sum(one.is_ready for one in replicas),
        tasks=tasks,
        array_id=workload.array_id,
    )


def workload_detail(
    pool: Pool, workload: Workload, loads: Mapping[str, int] | None, with_spec: bool
) -> WorkloadDetail:
    recent = pool.store.runs_of(workload.id, workload.attempts - MAX_RUNS_SHOWN + 1)
    runs = sorted(
        {run.id: run for run in [*recent, *pool.runs_of(workload.id)]}.values(), key=lambda run: run.attempt
    )
    is_serving = workload.id in pool.endpoint_ids
    return WorkloadDetail(
        **vars(workload_info(pool, workload)),
        started_at=pool.local_time(next((run.started_ms for run in runs if run.started_ms), None)),
        load=loads.get(workload.id, 0) if is_serving and loads is not None else None,
        runs=[_run_info(pool, run) for run in runs],
        spec=workload.spec.document() if with_spec else None,
    )


def _job_condition(pool: Pool, job: Workload, worded: Worded | None = None) -> Condition:
    run = pool.run_for(job.id)
    if run is None and job.stopped_by is not None:
        why = f"stopped by {job.stopped_by}; the cluster has yet to let go of it"
        return Condition(WorkloadState.STOPPING, "stopped", why)
    if run is None:
        return Condition(WorkloadState.WAITING, *why_waiting(pool, job, job.id, worded))
    if run.stop_cause is not None:
        return Condition(WorkloadState.STOPPING, run.stop_cause, run.detail or "one of its nodes ended badly")
    if run.started_ms is None:
        return Condition(WorkloadState.WAITING, "starting", "its process is being started")
    return Condition(WorkloadState.RUNNING)


def _array_condition(pool: Pool, array: Workload, tasks: TaskCounts) -> Condition:
    counts = {"succeeded": tasks.succeeded, "failed": tasks.failed, "running": tasks.running}
    parts = [f"{count:,} {name}" for name, count in counts.items() if count] or ["none has started"]
    progress = f"of {count_of(tasks.total, 'task')}, {', '.join(parts)}"
    if array.stopped_by is not None:
        return Condition(WorkloadState.STOPPING, "stopped", f"stopped by {array.stopped_by}; {progress}")
    if tasks.running:
        return Condition(WorkloadState.RUNNING, "tasks", progress)
    first = next(iter(pool.tasks_of(array.id)), None)
    why = first and _job_condition(pool, first).reason
    return Condition(WorkloadState.WAITING, "tasks", f"{progress}; the next: {why}" if why else progress)


def _run_info(pool: Pool, run: Run) -> RunInfo:
    report = pool.reports.get(run.id)
    standing = checkpoint_ms = None
    if run.outcome is not None:
        state = str(run.outcome)
    elif run.stop_cause is not None:
        state = "stopping"
    else:
        state = (
            "starting"
            if run.started_ms is None
            else "ready"
            if report and report.tasks[0].ready
            else "running"
        )
        holding = pool.state.holdings[run.demand_id]
        checkpoint_ms = holding.checkpoint_ms
        inside_quota = standing_of(pool.state, holding).inside_quota
        standing = "guaranteed" if holding.block or run.holder_id else "quota" if inside_quota else "borrowed"
    return RunInfo(
        id=run.id,
        attempt=run.attempt,
        state=state,
        detail=describe_end(run) or (report.tasks[0].problem if report else ""),
        gpu_type=run.gpu_type,
        placements=[PlacementInfo(node=one.node, gpus=list(one.gpus)) for one in run.placements],
        standing=standing,
        started_at=pool.local_time(run.started_ms),
        ended_at=pool.local_time(run.ended_ms),
        checkpoint_at=pool.local_time(checkpoint_ms),
        exit_code=run.exit_code,
    )
