"""The training jobs and the replicas that every side is given. A seed fixes both."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.replay.traces import Job

NODES = 4
NODE_GPUS = 8
COMPRESSION = 1000
WAITING_JOBS = 20
WAVE_S = 24
PEAKS = range(3, 9)
# A job as wide as the cluster could not run beside even one replica.
WIDEST = (NODES - 1) * NODE_GPUS

_MOST_JOBS = 5000


class Training(NamedTuple):
    nodes: int
    gpus: int
    """On each node."""
    seconds: float


class Step(NamedTuple):
    at_s: float
    replicas: int


class Workload(NamedTuple):
    seconds: int
    jobs: list[Training]
    """In the order of submission. There are more than any side gets through."""
    steps: list[Step]


def draw(trace: Sequence[Job], seconds: int, seed: int) -> Workload:
    fitting = [job for job in trace if job.gpus <= WIDEST]
    jobs = random.Random(seed).sample(fitting, min(_MOST_JOBS, len(fitting)))
    return Workload(seconds, [_compressed(job) for job in jobs], _waves(seconds, random.Random(seed)))


def _compressed(job: Job) -> Training:
    nodes = -(-job.gpus // NODE_GPUS)
    return Training(nodes, -(-job.gpus // nodes), job.duration_s / COMPRESSION)


def _waves(seconds: int, dice: random.Random) -> list[Step]:
    """One more replica a second up to a peak, and from half time one fewer. At first the cluster fills."""
    steps = []
    for begins_s in range(WAVE_S, seconds - WAVE_S + 1, WAVE_S):
        peak = dice.choice(PEAKS)
        steps += [Step(begins_s + n, n + 1) for n in range(peak)]
        steps += [Step(begins_s + WAVE_S // 2 + n, peak - n - 1) for n in range(peak)]
    return steps
