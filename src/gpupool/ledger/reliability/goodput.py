"""The share of each job's GPU time that did not have to be done again."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from heapq import nlargest

from gpupool.domain.units import HOUR_MS
from gpupool.domain.views.reliability import MOST_JOBS, JobGoodput
from gpupool.ledger.periods import Period
from gpupool.ledger.record.facts import LossFact, RunFact, Span, clip
from gpupool.ledger.record.lost_work import LostWork

_Job = tuple[str, str, str]


def goodputs(
    pool: str, work: Sequence[Span], planned: Iterable[LostWork], period: Period
) -> tuple[list[JobGoodput], float]:
    """The jobs that a report may list, and the GPU-hours of the others, which lost nothing.

    A job goes by its name, since on a cluster each of its runs has another id.
    The record has the `planned` losses as those to faults, since a run knows only that its node went.
    """
    planned_ends = {(one.loss, one.end_ms) for one in planned}
    held_ms: defaultdict[_Job, int] = defaultdict(int)
    faults: Counter[_Job] = Counter()
    lost_ms: Counter[tuple[_Job, str]] = Counter()
    for first_ms, last_ms, span in clip(work, *period):
        # A replica's is of a subclass.
        if type(fact := span.fact) is RunFact:
            held_ms[fact.project, fact.workload, fact.user] += len(fact.gpu_ids) * (last_ms - first_ms)
        elif isinstance(fact, LossFact):
            job = fact.project, fact.workload, fact.user
            cause = "planned" if (fact, span.end_ms) in planned_ends else fact.cause
            lost_ms[job, cause] += fact.gpus * (last_ms - first_ms)
            faults[job] += cause == "fault" and last_ms == span.end_ms
    losers = {job for job, _ in lost_ms}
    least_ms = min(nlargest(MOST_JOBS, held_ms.values()), default=0)
    listed = {job: gpu_ms for job, gpu_ms in held_ms.items() if gpu_ms >= least_ms or job in losers}
    jobs = [
        JobGoodput(
            pool=pool,
            project=job[0],
            workload=job[1],
            user=job[2],
            gpu_hours=gpu_ms / HOUR_MS,
            faults=faults[job],
            lost_to_faults_gpu_hours=lost_ms[job, "fault"] / HOUR_MS,
            lost_to_planned_gpu_hours=lost_ms[job, "planned"] / HOUR_MS,
            lost_to_evictions_gpu_hours=lost_ms[job, "eviction"] / HOUR_MS,
            # Slurm counts a run in whole seconds, and the pool its loss in milliseconds.
            goodput=max(
                0, 1 - sum(lost_ms[job, cause] for cause in ("fault", "planned", "eviction")) / gpu_ms
            ),
        )
        for job, gpu_ms in listed.items()
        if gpu_ms
    ]
    return jobs, (sum(held_ms.values()) - sum(listed.values())) / HOUR_MS


def lost_gpu_hours(job: JobGoodput) -> float:
    return job.lost_to_faults_gpu_hours + job.lost_to_planned_gpu_hours + job.lost_to_evictions_gpu_hours


def overall_goodput(jobs: Sequence[JobGoodput], unharmed_hours: float) -> float | None:
    if not jobs:
        return None
    kept_hours = sum(one.goodput * one.gpu_hours for one in jobs) + unharmed_hours
    return kept_hours / (sum(one.gpu_hours for one in jobs) + unharmed_hours)
