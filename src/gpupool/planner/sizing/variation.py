"""How far the answer would move had the weeks come differently. Weeks are drawn at random, with repeats."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpupool.planner.sizing.finding import PERCENTILE, Finding, weeks_in
from gpupool.planner.sizing.search import Search, neighbours

LEAST_WEEKS = 2
_DRAWS = 2000
_TAIL = 0.1
_STEPS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
"""Parts of the answer, by which sizes above and below it are tried."""
_STEPS_FOR_THE_CHART = 3


def explore(search: Search, answer: int, least: int, length_ms: int) -> None:
    """Replays sizes on both sides, until drawn histories nearly all fail below and pass above."""
    draws = _draws(weeks_in(length_ms))
    distances = [max(count, round(answer * step)) for count, step in enumerate(_STEPS, start=1)]

    def size_at(offset: int) -> int:
        return search.near(max(least, answer + offset), abs(offset) // 5)

    def is_settled(offset: int) -> bool:
        share = float(_passes(search.whole([size_at(offset)])[0], draws).mean())
        return share < _TAIL if offset < 0 else share >= 1 - _TAIL

    # Those that are always wanted go together, which keeps every core busy.
    offsets = [side * distance for side in (-1, 1) for distance in distances[:_STEPS_FOR_THE_CHART]]
    search.whole([*map(size_at, offsets), *neighbours(answer, least)])
    sides = [-1, 1]
    for nearer, farther in pairwise(distances[_STEPS_FOR_THE_CHART - 1 :]):
        sides = [side for side in sides if not is_settled(side * nearer)]
        search.whole([size_at(side * farther) for side in sides])


def range_of_replays(findings: Sequence[Finding], answer: int, length_ms: int) -> tuple[int, int | None]:
    """In nodes. `findings` are in order of size, and the range is rounded outward to them."""
    draws = _draws(weeks_in(length_ms))
    enough = np.logical_or.accumulate([_passes(finding, draws) for finding in findings]).mean(axis=1)
    sizes = [finding.nodes for finding in findings]
    too_few = [size for size, share in zip(sizes, enough, strict=True) if share < _TAIL]
    high = next((size for size, share in zip(sizes, enough, strict=True) if share >= 1 - _TAIL), None)
    return min(answer, too_few[-1] + 1 if too_few else sizes[0]), None if high is None else max(answer, high)


def range_of_peaks(weekly_nodes: Sequence[int], answer: int) -> tuple[int, int]:
    """Where nothing can wait, the busiest week alone decides."""
    peaks = ((_draws(len(weekly_nodes)) > 0) * np.array(weekly_nodes)).max(axis=1)
    return min(answer, int(np.quantile(peaks, _TAIL, method="lower"))), answer


def _draws(weeks: int) -> NDArray[np.int64]:
    """For each drawn history, how often it has each week."""
    return np.random.default_rng(0).multinomial(weeks, [1 / weeks] * weeks, size=_DRAWS).astype(np.int64)


def _passes(finding: Finding, draws: NDArray[np.int64]) -> NDArray[np.bool_]:
    passes = np.full(len(draws), not finding.is_too_small)
    for team in finding.teams.values():
        passes &= draws @ team.weekly_late <= draws @ team.weekly_jobs * (100 - PERCENTILE) // 100
    for weeks in finding.short_weeks.values():
        passes &= ~draws[:, sorted(weeks)].any(axis=1)
    return passes
