"""Puts the jobs that were submitted straight to the cluster under the policy."""

from collections.abc import Mapping
from functools import cache, partial

from gpupool.control.clusters import claims
from gpupool.control.clusters.foreigner import Foreigner
from gpupool.control.pool import Pool
from gpupool.domain.clusters.foreign_job import ForeignJob
from gpupool.ledger.record.attribution import attribute, priority_of
from gpupool.policy.demand import Ask, Demand, Holding, Phase


def take_departures(pool: Pool, jobs: Mapping[str, ForeignJob]) -> None:
    """Before any arrivals, which may have their GPUs."""
    for job_id, known in list(pool.foreign.items()):
        job = jobs.get(job_id)
        if job is not known.job and (job is None or _run_of(job) != _run_of(known.job)):
            forget(pool, job_id)
    pool.stalls = {one: stall for one, stall in pool.stalls.items() if one in jobs or pool.state.knows(one)}


def take_arrivals(pool: Pool, jobs: Mapping[str, ForeignJob]) -> None:
    owner_of = cache(partial(attribute, pool.spec))
    news = [
        job for job in jobs.values() if (known := pool.foreign.get(job.id)) is None or known.job is not job
    ]
    for job in sorted(news, key=lambda job: not job.placements):
        known, owner = pool.foreign.get(job.id), owner_of(job.account, job.unix_user)
        foreigner = pool.foreign[job.id] = Foreigner(job, owner, priority_of(pool.spec, owner.team, job.qos))
        demand = demand_of(foreigner)
        if not job.placements:
            if known is not None and demand_of(known) != demand:
                claims.drop(pool, job.id)
            claims.qualify(pool, demand, job.needs_only_room, job.is_vetted)
        elif known is None and (node := pool.nodes.get(job.placements[0].node)):
            since_ms = min(job.started_ms or pool.now_ms, pool.now_ms)
            claims.seat(pool, Holding(demand, node.gpu_type, job.placements, Phase.RUNNING, since_ms))
    for job_id in (pool.stalls.keys() | pool.vettings.keys()) & pool.foreign.keys():
        if not (job := pool.foreign[job_id].job).placements:
            claims.qualify(pool, demand_of(pool.foreign[job_id]), job.needs_only_room, job.is_vetted)


def forget(pool: Pool, job_id: str) -> None:
    """If it is still there, the next observation brings it back."""
    claims.drop(pool, job_id)
    del pool.foreign[job_id]


def victims(pool: Pool) -> list[ForeignJob]:
    return [pool.foreign[one].job for one in sorted(pool.state.stopping) if one in pool.foreign]


def _run_of(job: ForeignJob) -> object:
    return (job.started_ms, job.placements, job.resistance) if job.placements else None


def demand_of(foreigner: Foreigner) -> Demand:
    job = foreigner.job
    ask = Ask(
        team=foreigner.owner.team,
        priority=foreigner.priority.level,
        gpus=job.gpus,
        nodes=job.nodes,
        gpu_type=job.gpu_type,
        millicpus=job.millicpus,
        memory_mib=job.memory_mib,
        grace_ms=job.grace_ms,
        has_given_way=job.restarts > 0,
        resistance=job.resistance,
        barred=job.barred,
    )
    return Demand(job.id, ask, job.submitted_ms)
