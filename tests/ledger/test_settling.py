"""Samples into sums."""

from collections import Counter
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupool.domain.instants import parse_instant_ms
from gpupool.domain.units import DAY_MS, HOUR_MS
from gpupool.ledger.measures.effort import merge_to_days
from gpupool.ledger.measures.samples import GpuSample, Sample, is_busy
from gpupool.ledger.measures.settling import QUARTER_MS, Tenures
from gpupool.ledger.record.facts import BlockFact, NodeFact, RunFact, Span

NODE = Span("node/n", 0, None, NodeFact(("n/0", "n/1"), "h100", "up"))


def run(name, start_ms, end_ms, *gpu_ids):
    return Span(f"run/{name}", start_ms, end_ms, RunFact(gpu_ids or ("n/0",), "h100", name, "p", "t", "u"))


def sample(start_ms, end_ms, utilization=1.0, energy_mj=None):
    return Sample(start_ms, end_ms, (GpuSample("n/0", utilization, energy_mj=energy_mj),))


def settle(spans, samples):
    return Tenures([NODE, *spans], 0, 2**60).settle(samples)


def rows(efforts, amount="busy_ms"):
    return {(key.subject, key.start_ms, one.end_ms): getattr(one, amount) for key, one in efforts.items()}


@pytest.mark.parametrize(
    ("utilization", "sm_activity", "verdict"),
    [
        (None, None, None),
        (0.0, None, False),
        (0.04, None, False),
        (0.05, None, True),
        (1.0, 0.007, False),
        (1.0, 0.01, True),
        (None, 0.4, True),
        (None, 0.0, False),
    ],
)
def test_busy_idle_or_unmeasured(utilization, sm_activity, verdict):
    assert is_busy(utilization, sm_activity) is verdict


def test_a_sample_is_cut_where_the_gpu_changes_hands():
    efforts = settle([run("a", 0, 300), run("b", 700, None)], [sample(100, 1100, energy_mj=1000)])
    expected = {("run/a", 0, 300): 200, ("node/n", 0, 700): 400, ("run/b", 700, 1100): 400}
    assert rows(efforts) == rows(efforts, "energy_mj") == expected


def test_zero_is_measured_and_no_data_is_not():
    (effort,) = settle([run("a", 0, None)], [sample(0, 10, 0.0, 0), sample(10, 30, None)]).values()
    assert (effort.measured_ms, effort.busy_ms, effort.metered_ms, effort.peak_memory_bytes) == (
        10,
        0,
        10,
        None,
    )


def test_a_run_whose_gpus_are_not_known_is_unmeasured_and_a_block_holds_nothing():
    block = Span("block/b", 0, None, BlockFact(("n/0",), "g", "p", "t"))
    assert rows(settle([run("a", 0, None, "n/?"), block], [sample(0, 10)])) == {("node/n", 0, 10): 10}


def test_the_later_of_two_runs_has_the_gpu():
    efforts = settle([run("late", 40, 60), run("suspended", 0, None)], [sample(0, 100)])
    assert rows(efforts) == {("run/suspended", 0, 100): 80, ("run/late", 40, 60): 20}


def test_days_are_the_pools_also_when_clocks_change():
    zone = ZoneInfo("Europe/Oslo")
    began_ms, night_ms = (parse_instant_ms(one, zone) for one in ("2026-03-28T23:00", "2026-03-29"))
    samples = [sample(at, at + 600_000) for at in range(began_ms, began_ms + 25 * HOUR_MS, 600_000)]
    days = merge_to_days(settle([run("a", began_ms, None)], samples).items(), zone)
    assert rows(days) == {
        ("run/a", began_ms, night_ms): HOUR_MS,
        ("run/a", night_ms, night_ms + 23 * HOUR_MS): 23 * HOUR_MS,
        ("run/a", night_ms + 23 * HOUR_MS, night_ms + DAY_MS): HOUR_MS,
    }


_EDGES = st.lists(st.integers(0, 4 * QUARTER_MS), min_size=2, max_size=12, unique=True).map(sorted)


@given(_EDGES, _EDGES, st.integers(0, 10**9))
def test_nothing_is_lost_and_each_row_lies_in_one_span_and_one_quarter(run_edges, sample_edges, energy_mj):
    runs = [run(f"r{start}", start, end) for start, end in list(pairwise(run_edges))[::2]]
    samples = [sample(start, end, energy_mj=energy_mj) for start, end in pairwise(sample_edges)]
    efforts, spans = settle(runs, samples), {span.subject: span for span in [NODE, *runs]}
    assert sum(one.energy_mj for one in efforts.values()) == energy_mj * len(samples)
    measured = Counter()
    for key, effort in efforts.items():
        span = spans[key.subject]
        assert span.start_ms <= key.start_ms < effort.end_ms <= (span.end_ms or effort.end_ms)
        assert key.start_ms // QUARTER_MS == (effort.end_ms - 1) // QUARTER_MS
        measured[key.subject] += effort.measured_ms
    assert measured.total() == sample_edges[-1] - sample_edges[0]
    for span in runs:
        overlap_ms = min(span.end_ms, sample_edges[-1]) - max(span.start_ms, sample_edges[0])
        assert measured[span.subject] == max(0, overlap_ms)
