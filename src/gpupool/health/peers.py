"""Finds the GPUs that are slower than others of their kind. No floor has to be known for that."""

import math
from collections.abc import Mapping, Sequence
from statistics import median

from gpupool.domain.health.report import Sighting
from gpupool.health.examination import MOST_EVIDENCE, MOST_EVIDENCE_LENGTH

Speeds = Mapping[str, Mapping[str, float]]
"""By what was measured, and then by GPU."""

FEWEST_PEERS = 3
"""With these, one that is unusually fast or slow does not move the median."""
_SLOW_SHARE = 0.9


def slower_than_peers(speeds: Speeds, peers: Sequence[Speeds]) -> list[Sighting]:
    """One for each slow GPU. Its peers are its neighbours, and other nodes, each of which counts once."""
    evidence: dict[str, list[str]] = {}
    for measure in speeds:
        own = _readings(speeds, measure)
        elsewhere = [median(found.values()) for peer in peers if (found := _readings(peer, measure))]
        for gpu, speed in own.items():
            neighbours = [one for name, one in own.items() if name != gpu]
            groups = (neighbours, elsewhere) if len(neighbours) >= FEWEST_PEERS else (neighbours + elsewhere,)
            medians = ((median(others), len(others)) for others in groups if len(others) >= FEWEST_PEERS)
            usual, count = max(medians, default=(0, 0))
            if speed < _SLOW_SHARE * usual:
                gap = f"{1 - speed / usual:.0%} under {usual:.4g}, the median of {count} peers"
                evidence.setdefault(gpu, []).append(f"{measure}: {speed:.4g} is {gap}"[:MOST_EVIDENCE_LENGTH])
    return [Sighting("gpu-slow", gpu, tuple(lines[:MOST_EVIDENCE])) for gpu, lines in evidence.items()]


def _readings(speeds: Speeds, measure: str) -> dict[str, float]:
    return {gpu: speed for gpu, speed in speeds.get(measure, {}).items() if 0 < speed < math.inf}
