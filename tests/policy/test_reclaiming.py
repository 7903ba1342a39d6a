"""What must not stand between a team and its quota, and asks that may not make room."""

import pytest

from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation.world import make_nodes
from tests.support.bench_pool import Bench

QUOTAS = {"teams": {"owns": {"quota": 1}, "owns2": {"quota": 1}}}


@pytest.mark.parametrize(
    ("leaving", "ran_minutes", "newcomer", "minutes_left"),
    [
        (("none", "normal"), 5, ("owns", "normal"), 10),
        (("none", "high"), 5, ("owns", "low"), 10),
        (("none", "normal"), 2, ("owns", "normal"), 13),
        (("none", "serving"), 5, ("owns", "high"), 60),
        (("owns2", "normal"), 5, ("owns", "normal"), 60),
        (("owns", "low"), 5, ("none", "high"), 60),
    ],
)
def test_a_stopping_run_is_hurried_as_if_it_were_evicted(leaving, ran_minutes, newcomer, minutes_left):
    bench = Bench(make_nodes(1, 1), QUOTAS)
    bench.submit("leaving", team=leaving[0], priority=leaving[1], grace_ms=HOUR_MS)
    bench.wait(ran_minutes * MINUTE_MS)
    bench.state.begin_stop("leaving", bench.now_ms + HOUR_MS)
    bench.submit("next", team=newcomer[0], priority=newcomer[1])
    deadline_ms = bench.state.holdings["leaving"].deadline_ms
    assert deadline_ms - bench.now_ms == pytest.approx(minutes_left * MINUTE_MS, abs=1)
    assert bench.state.holdings["next"].deadline_ms > deadline_ms


@pytest.mark.parametrize(
    ("grace_minutes", "claimant", "minutes_left"), [(60, "owner", 10), (8, "borrower", 8)]
)
def test_a_borrowers_claim_does_not_shield_a_long_grace_from_a_quota(grace_minutes, claimant, minutes_left):
    bench = Bench(make_nodes(1, 1), QUOTAS)
    bench.submit("leaving", team="none", grace_ms=HOUR_MS)
    bench.wait(5 * MINUTE_MS)
    bench.state.begin_stop("leaving", bench.now_ms + grace_minutes * MINUTE_MS)
    bench.submit("borrower", team="none")
    assert bench.state.claims == {"borrower"}
    bench.submit("owner", team="owns")
    left_ms = bench.state.holdings["leaving"].deadline_ms - bench.now_ms
    assert (bench.state.claims, left_ms) == ({claimant}, pytest.approx(minutes_left * MINUTE_MS, abs=2))


def test_work_without_gpus_gives_its_cpus_back_to_a_quota_once_and_only_if_they_are_needed():
    bench = Bench(make_nodes(1, 2), QUOTAS)
    bench.submit("hog", team="none", priority="high", gpus=0, millicpus=15_000)
    bench.submit("small", team="none", gpus=0, millicpus=1000)
    assert (bench.submit("owner", team="owns"), bench.reason("owner")) == ([], "min_runtime")
    assert bench.wait(5 * MINUTE_MS) == ["hog"]
    assert bench.run_until_evictions_stop() == 1
    assert bench.running() == {"owner", "small"}


def test_an_ask_that_does_not_evict_takes_only_free_room_and_holds_no_nodes():
    bench = Bench(make_nodes(1, 2))
    bench.submit("low", priority="low")
    assert bench.submit("meek", gpus=2, priority="serving", evicts=False) == []
    assert (bench.wait(HOUR_MS), bench.reason("meek"), bench.state.holds) == ([], "capacity", {})
    bench.state.begin_stop("low", bench.now_ms + HOUR_MS)
    assert (bench.decide(), bench.plan.steps) == ([], [])
    bench.finish("low")
    assert bench.running() == {"meek"}
