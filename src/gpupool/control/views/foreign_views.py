"""How the jobs that were submitted straight to the cluster look from outside."""

from gpupool.control.clusters.foreigner import Foreigner
from gpupool.control.pool import Pool
from gpupool.domain.instants import to_datetime
from gpupool.domain.states import WorkloadState
from gpupool.domain.views.pool import PlacementInfo, RunInfo, WorkloadDetail, WorkloadInfo
from gpupool.policy.plan import Obstacle
from gpupool.policy.reasons import Worded, explain
from gpupool.policy.standing import standing_of


def foreign_info(pool: Pool, foreigner: Foreigner, worded: Worded | None = None) -> WorkloadInfo:
    job, code, reason = foreigner.job, None, None
    if not job.placements:
        state, code, reason = WorkloadState.WAITING, str(Obstacle.CLUSTER_QUEUE), f"Slurm says: {job.reason}"
        if job.needs_only_room and pool.state.knows(job.id):
            code, reason = explain(pool.state, job.id, pool.name_of, worded)
    elif job.id in pool.state.stopping:
        state, code, reason = WorkloadState.STOPPING, "evicted", "it is being evicted"
    else:
        state = WorkloadState.RUNNING
    return WorkloadInfo(
        id=job.id,
        name=job.name,
        kind="job",
        state=state,
        reason=reason,
        reason_code=code,
        **foreigner.owner._asdict(),
        priority=foreigner.priority,
        guarantee=None,
        gpus=sum(len(one.gpus) for one in job.placements) or job.gpus * job.nodes,
        restarts=job.restarts,
        evictions=0,
        exit_code=None,
        submitted_at=to_datetime(job.submitted_ms, pool.spec.zone),
        ended_at=None,
        replicas=None,
        ready_replicas=None,
    )


def foreign_detail(pool: Pool, foreigner: Foreigner) -> WorkloadDetail:
    job, info, runs = foreigner.job, foreign_info(pool, foreigner), []
    started_at = pool.local_time(job.started_ms)
    if job.placements and (holding := pool.state.holdings.get(job.id)):
        run = RunInfo(
            id=job.id,
            attempt=job.restarts + 1,
            state=info.state,
            detail="",
            gpu_type=holding.gpu_type,
            placements=[PlacementInfo(node=one.node, gpus=list(one.gpus)) for one in job.placements],
            standing="quota" if standing_of(pool.state, holding).inside_quota else "borrowed",
            started_at=started_at,
            ended_at=None,
            checkpoint_at=None,
            exit_code=None,
        )
        runs.append(run)
    return WorkloadDetail(**vars(info), started_at=started_at, load=None, runs=runs, spec=None)
