"""What a soak must show. Each gives its breaches in words."""

import math
from collections import Counter
from statistics import median
from typing import NamedTuple

_SHORTEST_LIFE = 0.3
"""Of the soak. A shorter one says nothing of leaks."""
_MOST_MIB, _MOST_FILES, _MOST_THREADS = 4, 8, 4
_GATEWAY_RETURNS_WITHIN_S = 60


class Call(NamedTuple):
    began_s: float
    ended_s: float
    failure: str | None


class Size(NamedTuple):
    at_s: float
    mib: float
    files: int
    threads: int


class Growth(NamedTuple):
    kind: str
    life_s: float
    before: Size
    after: Size
    is_long_enough: bool

    @property
    def is_flat(self):
        limits = zip(self.before[1:], self.after[1:], (_MOST_MIB, _MOST_FILES, _MOST_THREADS), strict=True)
        return self.is_long_enough and all(after - before <= most for before, after, most in limits)

    def __str__(self):
        before, after = self.before, self.after
        return (
            f"{self.kind}, over a life of {self.life_s:.0f} s: {before.mib:.1f} to {after.mib:.1f} MiB, "
            f"{before.files:.0f} to {after.files:.0f} files, "
            f"{before.threads:.0f} to {after.threads:.0f} threads"
        )


def growth(kind, lives, length_s):
    """In its longest life, from the second quarter to the last. The first is for warming up."""
    life = max(lives.values(), key=len)
    quarter, life_s = max(1, len(life) // 4), life[-1].at_s - life[0].at_s
    parts = life[quarter : 2 * quarter] or life, life[-quarter:]
    before, after = (Size(*map(median, zip(*part, strict=True))) for part in parts)
    return Growth(kind, life_s, before, after, life_s >= _SHORTEST_LIFE * length_s)


def of_jobs(acknowledged, jobs, log):
    """`acknowledged` has ids by name, `jobs` is the pool's list, and `log` what the jobs wrote themselves."""
    said, listed = Counter(tuple(line.split()) for line in log), Counter(job.name for job in jobs)
    by_id = {job.id: job for job in jobs}
    if not acknowledged:
        yield "no job was acknowledged"
    yield from (f"{name} is lost" for name, job_id in acknowledged.items() if job_id not in by_id)
    yield from (f"{name} exists {times} times" for name, times in listed.items() if times > 1)
    yield from (f"{name} ran, and the pool does not know it" for name in {one[0] for one in said} - {*listed})
    for job in jobs:
        starts, ends = said[job.name, "start"], said[job.name, "end"]
        if job.state != "succeeded" or not ends:
            yield f"{job.name} is {job.state} ({job.reason}), and reached its end {ends} times"
        # A signal can arrive between a job's last line and its exit.
        if ends > 1 + job.evictions:
            yield f"{job.name} ran to its end {ends} times"
        if starts > 1 + job.restarts:
            yield f"{job.name} started {starts} times, and the pool knows of {1 + job.restarts}"
        if said[job.name, "overlap"]:
            yield f"{job.name} ran twice at once"


def of_streams(calls, gateway_kills_s):
    """Only the gateway's own death excuses a failure, and only until another serves."""
    served_s = sorted(call.began_s for call in calls if call.failure is None)
    outages = [(at_s, next((one for one in served_s if one > at_s), math.inf)) for at_s in gateway_kills_s]
    if not served_s or any(end_s - start_s > _GATEWAY_RETURNS_WITHIN_S for start_s, end_s in outages):
        yield "inference stayed down"
    unexcused = Counter(
        call.failure
        for call in calls
        if call.failure
        and not any(call.ended_s >= start_s and call.began_s <= end_s for start_s, end_s in outages)
    )
    yield from (f"{times} streams failed under a living gateway: {why}" for why, times in unexcused.items())
