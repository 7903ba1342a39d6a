"""The jobs and requests that both sides are given. A seed fixes them."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from benchmarks.replay import traces
from benchmarks.replay.traces import Request

NODES = 8
NODE_GPUS = 8
COMPRESSION = 360
"""An hour of the trace takes 10 s."""
TEAMS = ("alice", "bob")
"""Each has the name of its only member, and of its only project."""
TOKEN_MS = 100

_JOBS_PER_S = 0.75
_WIDEST = NODES * NODE_GPUS // 2
_FEWEST_OF_A_WIDTH = 3
# A shorter job would be mostly latency, and a longer one would decide the makespan alone.
_SHORTEST_S, _LONGEST_S = 3600, 6 * 3600
_TOKENS = range(20, 61)
_QUIET_PER_S = 0.5
_BURST_PER_S = 3, 6
_BURST_S = 20
_BURST_EVERY_S = 80


class Job(NamedTuple):
    name: str
    team: str
    submit_ms: int
    duration_ms: int
    nodes: int
    gpus: int
    """On each node."""

    @property
    def total_gpus(self) -> int:
        return self.nodes * self.gpus


class Workload(NamedTuple):
    seed: int
    length_ms: int
    """Of the arrivals and of the endpoint's life. Jobs go on until they are done."""
    jobs: list[Job]
    requests: list[Request]


def compressed_ms(trace_s: float) -> int:
    return round(trace_s * 1000 / COMPRESSION)


def draw(trace: Sequence[traces.Job], jobs: int, seed: int) -> Workload:
    dice, length_ms = random.Random(seed), round(jobs / _JOBS_PER_S) * 1000
    sample = _sample(trace, jobs, dice)
    submits_ms = sorted(dice.randrange(length_ms) for _ in sample)
    team_of = _teams_of_clusters(trace)
    drawn = []
    for number, (job, submit_ms) in enumerate(zip(sample, submits_ms, strict=True)):
        nodes = -(-job.gpus // NODE_GPUS)
        duration_ms = compressed_ms(min(max(job.duration_s, _SHORTEST_S), _LONGEST_S))
        drawn.append(
            Job(f"job-{number}", team_of[job.cluster], submit_ms, duration_ms, nodes, -(-job.gpus // nodes))
        )
    return Workload(seed, length_ms, drawn, list(_requests(length_ms // 1000, dice)))


def in_flight(requests: Sequence[Request]) -> tuple[list[int], list[int]]:
    """Times from 0, and how many requests are open from each on, if none has to wait."""
    changes = Counter({0: 0})
    for request in requests:
        sent_ms = round(request.sent_s * 1000)
        changes[sent_ms] += 1
        changes[sent_ms + request.tokens * TOKEN_MS] -= 1
    times_ms = sorted(changes)
    return times_ms, list(accumulate(changes[at_ms] for at_ms in times_ms))


def _sample(trace: Sequence[traces.Job], jobs: int, dice: random.Random) -> list[traces.Job]:
    """Each width has its share of the trace, or a few more: an even sample would often have no gang."""
    by_width: defaultdict[int, list[traces.Job]] = defaultdict(list)
    for job in trace:
        if job.gpus <= _WIDEST:
            by_width[job.gpus].append(job)
    fitting = sum(map(len, by_width.values()))
    sample = []
    for _, equals in sorted(by_width.items()):
        sample += dice.choices(equals, k=max(_FEWEST_OF_A_WIDTH, round(jobs * len(equals) / fitting)))
    dice.shuffle(sample)
    return sample


def _teams_of_clusters(trace: Sequence[traces.Job]) -> dict[str, str]:
    clusters = sorted({job.cluster for job in trace})
    return {cluster: TEAMS[number % len(TEAMS)] for number, cluster in enumerate(clusters)}


def _requests(seconds: int, dice: random.Random) -> Iterator[Request]:
    """Poisson arrivals, with one burst at some time in each stretch. All are answered before the end."""
    last_s = seconds - max(_TOKENS) * TOKEN_MS / 1000
    for stretch_s in range(0, seconds, _BURST_EVERY_S):
        burst_s = stretch_s + dice.uniform(0, _BURST_EVERY_S - _BURST_S)
        for at_s, until_s, per_s in (
            (stretch_s, burst_s, _QUIET_PER_S),
            (burst_s, burst_s + _BURST_S, dice.uniform(*_BURST_PER_S)),
            (burst_s + _BURST_S, stretch_s + _BURST_EVERY_S, _QUIET_PER_S),
        ):
            while (at_s := at_s + dice.expovariate(per_s)) < min(until_s, last_s):
                yield Request(at_s, dice.choice(_TOKENS))
