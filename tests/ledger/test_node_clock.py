"""A node's readings on the pool's clock."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupool.domain.units import HOUR_MS
from gpupool.domain.wire.readings import NodeReading
from gpupool.ledger.measures.node_clock import MAX_AHEAD_MS, NodeClock, place

T0 = 1000 * HOUR_MS


def seconds(first, last, skew_ms=0):
    """A reading for each second, from a node whose clock is that far ahead."""
    starts = (T0 + skew_ms + second * 1000 for second in range(first, last))
    return [NodeReading(start_ms=start_ms, end_ms=start_ms + 1000, source="nvml") for start_ms in starts]


class Pool:
    def __init__(self):
        self.clock, self.taken = NodeClock(), []

    def gets(self, readings, at_s, has_more=False):
        self.clock, placed = place(self.clock, readings, has_more, T0 + at_s * 1000)
        self.taken += placed
        return [(one.start_ms - T0) / 1000 for one in placed]


def test_repeats_are_left_out_however_late_they_come():
    pool = Pool()
    assert pool.gets(seconds(0, 2), 2) == [0, 1]
    assert pool.gets(seconds(1, 3), 3) == [2]
    for at_s in (60, 120, 4000):
        assert pool.gets(seconds(0, 3), at_s) == []
    assert pool.clock.offset_ms == 0


def test_a_backlog_keeps_its_times_even_if_nothing_new_follows_it():
    pool = Pool()
    pool.gets(seconds(0, 1), 1)
    assert pool.gets(seconds(1, 3), 900, has_more=True) == [1, 2]
    assert pool.gets(seconds(3, 5), 900) == [3, 4]
    assert pool.gets(seconds(900, 901), 901) == [900]
    assert pool.clock == NodeClock(0, T0 + 901_000)


def test_a_clock_that_is_ahead_is_corrected_at_once():
    pool = Pool()
    assert pool.gets(seconds(0, 2, HOUR_MS), 2) == [0, 1]
    assert pool.gets(seconds(0, 2, HOUR_MS), 30) == []
    assert pool.gets(seconds(2, 4, HOUR_MS), 500, has_more=True) == [2, 3]


def test_a_backlog_from_the_future_is_refused():
    assert Pool().gets(seconds(0, 5, HOUR_MS), 100, has_more=True) == []


def test_a_clock_that_is_behind_is_corrected_once_it_has_stayed_so():
    pool = Pool()
    placed = [pool.gets(seconds(second, second + 1, -HOUR_MS), second + 1) for second in range(20)]
    assert placed == [[]] * 16 + [[16], [17], [18], [19]]


def test_only_what_follows_a_jump_is_moved():
    pool = Pool()
    pool.gets(seconds(0, 1), 1)
    across = NodeReading(start_ms=T0 + 3000, end_ms=T0 + HOUR_MS + 4000, source="nvml")
    assert pool.gets([*seconds(1, 3), across, *seconds(4, 6, HOUR_MS)], 6) == [1, 2, 4, 5]


@pytest.mark.parametrize("skew_ms", [HOUR_MS, -HOUR_MS])
def test_a_clock_that_is_set_right_needs_no_correction_any_more(skew_ms):
    pool = Pool()
    for second in range(60):
        last = pool.gets(seconds(second, second + 1, skew_ms if second < 30 else 0), second + 1)
    assert (last, pool.clock.offset_ms) == ([59], 0)


@pytest.mark.parametrize(("start_ms", "end_ms"), [(5000, 5000), (5000, 4000), (-HOUR_MS, 5000)])
def test_readings_of_no_possible_length_are_refused(start_ms, end_ms):
    assert Pool().gets([NodeReading(start_ms=T0 + start_ms, end_ms=T0 + end_ms, source="nvml")], 5) == []


@given(
    st.lists(
        st.tuples(
            st.integers(1, 40),
            st.sampled_from([0, 0, 0, 900, -9000, 40_000, HOUR_MS, -HOUR_MS]),
            st.booleans(),
        ),
        max_size=30,
    )
)
def test_no_time_counts_twice_or_lies_ahead_and_a_resend_adds_nothing(deliveries):
    pool, now_s = Pool(), 0
    for length_s, skew_ms, has_more in deliveries:
        readings, now_s = seconds(now_s, now_s + length_s, skew_ms), now_s + length_s
        pool.gets(readings, now_s, has_more)
        assert pool.gets(readings, now_s, has_more) == []
        assert pool.clock.until_ms <= T0 + now_s * 1000 + MAX_AHEAD_MS
    assert all(one.end_ms <= other.start_ms for one, other in pairwise(pool.taken))
