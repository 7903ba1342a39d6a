"""The peer: a queue simulation that only counts GPUs."""

import heapq
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from benchmarks.replay.traces import Job
from gpupool.planner.sizing.finding import tolerated

Simulation = Callable[[Sequence[Job], int], list[float]]
"""Takes jobs in order of submission and a number of GPUs, and gives each job's wait."""


def in_order(jobs: Sequence[Job], gpus: int) -> list[float]:
    """No job passes another. It is the least that a queue simulation can do."""
    ends: list[tuple[float, int]] = []
    waits, now = [], 0.0
    for _, _, submitted, duration, wanted in jobs:
        now = max(now, submitted)
        while ends and (ends[0][0] <= now or gpus < wanted):
            end, freed = heapq.heappop(ends)
            now, gpus = max(now, end), gpus + freed
        gpus -= wanted
        heapq.heappush(ends, (now + duration, wanted))
        waits.append(now - submitted)
    return waits


def passing(jobs: Sequence[Job], gpus: int) -> list[float]:
    """After each arrival or end, the oldest job that fits starts, until none does."""
    ends: list[tuple[float, int]] = []
    lines: defaultdict[int, deque[int]] = defaultdict(deque)
    waits, arrived = [0.0] * len(jobs), 0
    while arrived < len(jobs) or ends:
        if ends and (arrived == len(jobs) or ends[0][0] <= jobs[arrived].submitted_s):
            now, freed = heapq.heappop(ends)
            gpus += freed
        else:
            now = jobs[arrived].submitted_s
            lines[jobs[arrived].gpus].append(arrived)
            arrived += 1
        while fitting := [line[0] for size, line in lines.items() if line and size <= gpus]:
            job = jobs[first := min(fitting)]
            lines[job.gpus].popleft()
            gpus -= job.gpus
            waits[first] = now - job.submitted_s
            heapq.heappush(ends, (now + job.duration_s, job.gpus))
    return waits


def fewest_gpus(simulation: Simulation, jobs: Sequence[Job], max_wait_s: float, step: int) -> int:
    """By bisection, so that each cluster's 95th percentile is within the wait."""

    def passes(gpus: int) -> bool:
        by_cluster = defaultdict(list)
        for job, wait in zip(jobs, simulation(jobs, gpus), strict=True):
            by_cluster[job.cluster].append(wait > max_wait_s)
        return all(sum(late) <= tolerated(len(late)) for late in by_cluster.values())

    sizes = range(-(-max(job.gpus for job in jobs) // step) * step, 4096, step)
    return sizes[bisect_left(sizes, True, key=passes)]
