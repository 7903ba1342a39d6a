"""The search for the fewest nodes, and the range around them."""

import numpy as np
import pytest

from gpupool.domain.errors import PoolError
from gpupool.domain.units import WEEK_MS
from gpupool.planner.sizing.finding import Finding, TeamFinding
from gpupool.planner.sizing.search import Search
from gpupool.planner.sizing.variation import explore, range_of_peaks, range_of_replays


def finding(nodes, weekly_late):
    weekly_jobs = np.full(len(weekly_late), 100)
    late = ["a"] if sum(weekly_late) > 5 * len(weekly_late) else []
    return Finding(
        nodes, {"a": TeamFinding(0, 0, weekly_jobs, np.array(weekly_late))}, late, {}, False, {}, 0, 0
    )


def search_where(weekly_late_at, floor=1):
    asked = []

    def try_sizes(sizes, gives_up):
        asked.extend(sizes)
        found = [finding(nodes, weekly_late_at(nodes)) for nodes in sizes]
        return [one if one.meets_target or not gives_up else None for one in found]

    return Search(try_sizes, floor), asked


@pytest.mark.parametrize("guess", [1, 30, 37, 1000])
def test_the_fewest_is_found_from_any_guess_with_each_size_tried_once(guess):
    search, asked = search_where(lambda nodes: [0 if nodes >= 37 else 100])
    assert search.fewest(guess) == 37
    assert len(asked) == len(set(asked)) < 20


@pytest.mark.parametrize("guess", range(40, 70))
def test_a_smaller_size_that_passes_below_one_that_fails_is_found(guess):
    search, _ = search_where(lambda nodes: [0 if nodes >= 40 or nodes in (34, 37) else 100])
    assert search.fewest(guess) == 34


def test_nothing_below_the_floor_is_tried():
    search, asked = search_where(lambda nodes: [0], floor=5)
    assert (search.fewest(2), asked) == (5, [5])


def test_a_target_that_no_size_meets_ends_the_search():
    with pytest.raises(PoolError, match="not even"):
        search_where(lambda nodes: [100])[0].fewest(4)


def range_for(weekly_needs):
    search, _ = search_where(lambda nodes: [100 * (nodes < need) for need in weekly_needs])
    answer, length_ms = search.fewest(200), len(weekly_needs) * WEEK_MS
    explore(search, answer, 1, length_ms)
    return answer, range_of_replays(search.findings, answer, length_ms)


def test_weeks_that_are_alike_leave_the_answer_little_room():
    assert range_for([100] * 8) == (100, (100, 100))


def test_an_answer_that_rests_on_one_week_could_be_much_lower():
    answer, (low, high) = range_for([72] * 7 + [100])
    assert (answer, high) == (100, 100)
    assert 65 < low <= 72


def test_an_answer_that_only_just_tolerates_a_bad_week_could_be_higher():
    answer, (low, high) = range_for([100] * 19 + [125])
    assert low <= answer == 100
    assert 125 <= high <= 130


def test_where_nothing_waits_the_range_is_of_the_busiest_weeks():
    assert range_of_peaks([5, 5, 5, 9], 9) == (5, 9)
    assert range_of_peaks([9, 9, 9, 5], 9) == (9, 9)
