"""Sizes the separate pools and the shared one of a GPU type, all by the same rule."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from gpupool.domain.units import WEEK_MS
from gpupool.planner.sizing.cases import Case
from gpupool.planner.sizing.finding import Finding, Target, weeks_in
from gpupool.planner.sizing.search import NEIGHBOURS_BELOW, Search, neighbours
from gpupool.planner.sizing.variation import LEAST_WEEKS, explore, range_of_peaks, range_of_replays
from gpupool.planner.sizing.workers import Workers, weight_of

_ROOMY = 4
"""So many times the nodes for the peak leave nothing waiting but for a team's limit."""
_EXPLORED = 10
"""About as many sizes are replayed around the shared answer."""


@dataclass(frozen=True, kw_only=True)
class Sized:
    target: Target
    """Eased where a team's limit puts the one that was asked for out of reach."""
    separate: dict[str, Finding]
    shared: Finding
    tried: list[Finding]
    """Whole replays of the shared pool, by size."""
    given: Finding | None
    range_nodes: tuple[int, int | None] | None


def size_pools(
    shared: Case,
    separate: Mapping[str, Case],
    target: Target,
    given_nodes: int | None,
    on_progress: Callable[[float], None],
) -> Sized:
    apart = separate if len(separate) > 1 else {}
    cases = [shared, *apart.values()]
    progress = _Progress(cases, on_progress)
    # The workers are left first, so that an interruption ends the threads that wait for them.
    with (
        ThreadPoolExecutor(16) as threads,
        Workers([one.scenario for one in cases], progress.count) as workers,
    ):
        target = _within_reach(shared, target, workers)
        searches = [Search(partial(workers.try_sizes, at, target), one.floor) for at, one in enumerate(cases)]
        whole = threads.submit(_size_shared, searches[0], shared)
        parts = [threads.submit(_size, *pair) for pair in zip(searches[1:], cases[1:], strict=True)]
        answer, found = whole.result(), [part.result() for part in parts]
        range_nodes = _range(shared, searches[0].findings, answer.nodes)
        given = searches[0].whole([] if given_nodes is None else [given_nodes])
    return Sized(
        target=target,
        separate=dict(zip(separate, found or [answer], strict=True)),
        shared=answer,
        tried=searches[0].findings,
        given=given[0] if given else None,
        range_nodes=range_nodes,
    )


def _within_reach(shared: Case, target: Target, workers: Workers) -> Target:
    scenario = shared.scenario
    if all(team.limit_of(scenario.gpu_type) is None for team in scenario.pool.teams.values()):
        return target
    (roomy,) = workers.try_sizes(0, target, [_ROOMY * max(shared.guess, shared.floor)], False)
    if roomy is None:
        return target
    least_ms = {team: roomy.teams[team].percentile_ms for team in roomy.late_teams}
    return Target({**target.allowed_ms, **least_ms}, frozenset(roomy.short_weeks))


def _size(search: Search, case: Case) -> Finding:
    return search.whole([search.fewest(case.guess)])[0]


def _size_shared(search: Search, case: Case) -> Finding:
    answer = search.fewest(case.guess)
    if case.scenario.jobs.asks:
        explore(search, answer, case.least, case.scenario.length_ms)
        answer = search.lowest_near(answer)
        search.whole(neighbours(answer, case.least))
    return search.whole([answer])[0]


def _range(case: Case, tried: list[Finding], answer: int) -> tuple[int, int | None] | None:
    length_ms = case.scenario.length_ms
    if length_ms < (LEAST_WEEKS - 0.1) * WEEK_MS:
        return None
    if case.scenario.jobs.asks:
        return range_of_replays(tried, answer, length_ms)
    cuts_ms = [*range(0, weeks_in(length_ms) * WEEK_MS, WEEK_MS), length_ms]
    weekly = case.never_lent.rounded_up(case.scenario.node_gpus).peaks_between(cuts_ms)
    return range_of_peaks([int(nodes) for nodes in weekly], answer)


class _Progress:
    """How many replays a search will take is a guess, so none counts for more than was expected of it."""

    def __init__(self, cases: list[Case], on_progress: Callable[[float], None]) -> None:
        self._on_progress = on_progress
        self._weights = [weight_of(case.scenario) for case in cases]
        self._expected = [
            1
            + max(0, case.guess - case.floor).bit_length()
            + NEIGHBOURS_BELOW * bool(case.scenario.jobs.asks)
            for case in cases
        ]
        self._expected[0] += _EXPLORED * bool(cases[0].scenario.jobs.asks)
        self._done = [0] * len(cases)

    def count(self, case: int) -> None:
        self._done[case] = min(self._done[case] + 1, self._expected[case])
        done, expected = (
            sum(weight * count for weight, count in zip(self._weights, counts, strict=True))
            for counts in (self._done, self._expected)
        )
        self._on_progress(done / expected)
