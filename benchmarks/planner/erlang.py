"""The simulator on an M/M/c queue, beside the Erlang C formula."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import HOUR_MS
from gpupool.planner.replay.scenario import Jobs, Scenario
from gpupool.planner.replay.simulator import replay
from gpupool.policy.demand import Ask

_BATCHES = 20


class Figure(NamedTuple):
    formula: float
    simulated: float
    standard_error: float
    """From batches of jobs, since one job's wait is much like the next one's."""


def erlang_c(servers: int, load: float) -> float:
    """The chance that an arrival has to wait."""
    all_busy = load**servers / math.factorial(servers) * servers / (servers - load)
    return all_busy / (all_busy + sum(load**count / math.factorial(count) for count in range(servers)))


def compare(nodes: int, node_gpus: int, load: float, jobs: int) -> dict[str, Figure]:
    """Jobs of one GPU take an hour on average, and keep `load` GPUs busy."""
    chance, submits_ms = random.Random(1), [0]
    for _ in range(jobs - 1):
        submits_ms.append(submits_ms[-1] + round(chance.expovariate(load / HOUR_MS)))
    durations_ms = [round(chance.expovariate(1 / HOUR_MS)) for _ in range(jobs)]
    queue = Jobs(submits_ms, durations_ms, [Ask("a", 1, 1, gpu_type="gpu")] * jobs)
    scenario = Scenario(
        length_ms=submits_ms[-1], node_gpus=node_gpus, gpu_type="gpu", pool=PoolSpec(), jobs=queue
    )
    playback = replay(scenario, nodes)
    waits = [wait_ms / HOUR_MS for wait_ms in playback.waits_ms] if playback else []
    has_to_wait, mean_if_so = erlang_c(nodes * node_gpus, load), 1 / (nodes * node_gpus - load)
    return {
        "share that waits": _figure(has_to_wait, waits, lambda wait: wait > 0),
        "mean wait in hours": _figure(has_to_wait * mean_if_so, waits, lambda wait: wait),
        "share that waits long": _figure(has_to_wait / math.e, waits, lambda wait: wait > mean_if_so),
    }


def _figure(formula: float, waits: Sequence[float], of_one: Callable[[float], float]) -> Figure:
    size = len(waits) // _BATCHES
    means = [statistics.fmean(map(of_one, waits[at * size : (at + 1) * size])) for at in range(_BATCHES)]
    return Figure(formula, statistics.fmean(means), statistics.stdev(means) / math.sqrt(_BATCHES))
