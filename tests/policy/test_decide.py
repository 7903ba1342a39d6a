"""The eight rules, as named cases against the bare policy."""

import pytest

from gpupool.domain.node import NodeState
from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.policy.demand import block_demand
from gpupool.policy.moves import EXIT_ALLOWANCE_MS
from gpupool.policy.plan import Evict, Hurry
from tests.simulation.world import make_nodes
from tests.support.bench_pool import Bench


def teams(**quotas):
    return {"teams": {name: {"quota": quota} for name, quota in quotas.items()}}


class TestGuarantees:
    def test_blocks_are_spread_over_nodes_with_their_share_of_cpus(self):
        bench = Bench(make_nodes(4, 8), {"guarantees": {"g": {"gpus": 8, "block": 2}}})
        blocks = [block.whole for block in bench.state.blocks["g"].values()]
        assert sorted(block.node for block in blocks) == ["n0", "n0", "n1", "n1"]
        assert {(block.millicpus, block.memory_mib) for block in blocks} == {(16_000, 131_072)}

    @pytest.mark.parametrize("priority", ["low", "serving"])
    def test_idle_blocks_are_never_lent(self, priority):
        bench = Bench(make_nodes(1, 4), {"guarantees": {"g": {"gpus": 2}}})
        for name in "abc":
            bench.submit(name, priority=priority)
        assert bench.running() == {"a", "b"}
        assert bench.reason("c") == "capacity"

    def test_work_fills_its_blocks_and_then_spills_and_only_the_spill_is_evicted(self):
        bench = Bench(make_nodes(1, 3), {"guarantees": {"g": {"gpus": 2}}})
        for name in ("in1", "in2", "spill"):
            bench.submit(name, priority="low", guarantee="g")
        assert bench.submit("urgent", priority="serving") == ["spill"]
        assert bench.submit("urgent2", priority="serving") == []

    def test_a_block_that_lost_its_node_evicts_even_serving_work(self):
        bench = Bench(make_nodes(2, 1), {"guarantees": {"g": {"gpus": 1}}})
        bench.submit("replica", priority="serving")
        bench.set_node("n0", NodeState.DOWN)
        bench.state.enqueue(bench.state.remove("block:g:0", bench.now_ms))
        assert bench.decide() == ["replica"]
        bench.finish("replica")
        assert [block.node for block in bench.state.blocks["g"].values()] == ["n1"]

    def grow(self, bench):
        bench.state.enqueue(block_demand("g", 1, 1, None))
        return bench.decide()

    def test_spreading_the_blocks_is_not_worth_a_replica_that_they_are_meant_for(self):
        bench = Bench(make_nodes(2, 2), {"engine": "kubernetes", "guarantees": {"g": {"gpus": 1}}})
        bench.submit("job", priority="low")
        for name in ("inside", "spilled1", "spilled2"):
            bench.submit(name, guarantee="g", siblings="chat")
        assert (bench.nodes_of("job"), self.grow(bench)) == (bench.nodes_of("inside"), ["job"])

    def test_sparing_its_own_replica_is_not_worth_another_serving_one(self):
        bench = Bench(make_nodes(1, 3), {"engine": "kubernetes", "guarantees": {"g": {"gpus": 1}}})
        bench.submit("other", priority="serving", siblings="search")
        for name in ("inside", "spilled"):
            bench.submit(name, priority="serving", guarantee="g", siblings="chat")
        assert self.grow(bench) == ["spilled"]

    def test_a_block_does_not_go_around_a_replica_with_more_than_its_cpus(self):
        bench = Bench(make_nodes(1, 2), {"guarantees": {"g": {"gpus": 1}}})
        bench.state.remove("block:g:0", bench.now_ms)
        bench.submit("greedy", guarantee="g", siblings="chat", millicpus=12_000)
        assert self.grow(bench) == ["greedy"]

    def test_replicas_are_never_all_on_one_node_yet_leave_whole_nodes_whole(self):
        bench = Bench(make_nodes(4, 8))
        for number in range(6):
            bench.submit(f"r{number}", siblings="endpoint")
        assert sorted(bench.nodes_of(f"r{number}")[0] for number in range(6)) == ["n0"] * 3 + ["n1"] * 3


class TestOrder:
    def full(self, policy=None):
        bench = Bench(make_nodes(1, 4), policy)
        bench.submit("filler", gpus=1, priority="serving", team="x")
        return bench

    def winner(self, bench, *waiting):
        """Who gets the one GPU that comes free."""
        bench.submit("rest", gpus=bench.state.indexes["h100"].free_gpus, priority="serving", team="x")
        for name, ask in waiting:
            bench.submit(name, **ask)
        before = bench.running()
        bench.finish("filler")
        (started,) = bench.running() - before
        return started

    def test_priority_comes_first(self):
        waiting = ("old", {"priority": "normal", "team": "a"}), ("new", {"priority": "high", "team": "b"})
        assert self.winner(self.full(teams(a=4)), *waiting) == "new"

    def test_then_the_team_furthest_under_its_quota(self):
        bench = self.full(teams(a=2, b=4))
        bench.submit("a-runs", team="a", priority="serving")
        bench.submit("b-runs", team="b", priority="serving")
        assert self.winner(bench, ("old", {"team": "a"}), ("new", {"team": "b"})) == "new"

    def test_then_the_least_recent_use(self):
        bench = self.full()
        bench.submit("earlier", team="a")
        bench.wait(HOUR_MS)
        bench.finish("earlier")
        assert self.winner(bench, ("old", {"team": "a"}), ("new", {"team": "b"})) == "new"

    def test_then_age(self):
        assert self.winner(self.full(), ("old", {"team": "b"}), ("new", {"team": "a"})) == "old"

    def test_equal_teams_take_turns_within_one_decision(self):
        bench = Bench(make_nodes(1, 4))
        bench.submit("filler", gpus=4, team="x")
        for name in ("a1", "a2", "a3", "a4", "b1", "b2"):
            bench.submit(name, team=name[0])
        bench.finish("filler")
        assert bench.running() == {"a1", "a2", "b1", "b2"}


class TestHolds:
    @pytest.fixture
    def bench(self):
        bench = Bench(make_nodes(1, 4))
        bench.submit("long", gpus=2, time_limit_ms=2 * HOUR_MS)
        bench.submit("wide", gpus=4)
        return bench

    def test_its_nodes_are_chosen_once_more_after_work_has_entered_them(self, bench):
        bench.wait(10 * MINUTE_MS)
        assert bench.plan.next_ms is None
        chosen_ms = bench.now_ms
        bench.submit("small", priority="low")
        assert bench.plan.next_ms == chosen_ms + 10 * MINUTE_MS
        bench.wait(10 * MINUTE_MS)
        assert bench.plan.next_ms is None

    def test_small_work_passes_until_hold_after(self, bench):
        bench.wait(10 * MINUTE_MS - SECOND_MS)
        bench.submit("small")
        assert "small" in bench.running()

    @pytest.mark.parametrize(
        ("ask", "enters"),
        [
            ({}, False),
            ({"time_limit_ms": HOUR_MS}, True),
            ({"time_limit_ms": 2 * HOUR_MS}, False),
            ({"priority": "low"}, True),
            ({"priority": "high"}, True),
            ({"team": "with-less-recent-use"}, False),
        ],
    )
    def test_afterwards_only_what_ends_in_time_or_gives_way_enters(self, bench, ask, enters):
        bench.wait(10 * MINUTE_MS)
        bench.submit("small", **ask)
        assert ("small" in bench.running()) == enters
        if not enters:
            assert bench.reason("small") == "held_for_other_job"

    def test_the_blocked_job_gets_its_nodes_despite_a_stream_of_small_ones(self, bench):
        bench.wait(10 * MINUTE_MS)
        for number in range(5):
            bench.submit(f"small{number}", team="other")
        bench.finish("long")
        assert bench.running() == {"wide"}

    def test_no_nodes_are_held_behind_replicas_which_never_end(self):
        bench = Bench(make_nodes(1, 4))
        bench.submit("replica", priority="serving", siblings="endpoint")
        bench.submit("wide", gpus=4)
        bench.wait(HOUR_MS)
        bench.submit("small")
        assert "small" in bench.running()


class TestQuotas:
    def test_runs_fill_the_quota_by_priority_then_age_and_the_rest_is_borrowed(self):
        bench = Bench(make_nodes(1, 8), teams(a=3))
        bench.submit("old", team="a", gpus=2)
        bench.submit("young", team="a", gpus=1)
        assert bench.borrowed() == set()
        bench.submit("high", team="a", gpus=2, priority="high")
        assert bench.borrowed() == {"old"}

    def test_quotas_are_per_type_and_leave_out_guarantees(self):
        policy = {
            "teams": {"a": {"quota": {"h100": 1}}},
            "guarantees": {"g": {"gpus": 1, "gpu_type": "h100"}},
        }
        bench = Bench(make_nodes(1, 2) + make_nodes(1, 2, "a100", "m"), policy)
        bench.submit("guaranteed", team="a", guarantee="g")
        bench.submit("any", team="a")
        bench.submit("other-type", team="a", gpu_type="a100")
        assert bench.nodes_of("any") == ["n0"]
        assert bench.borrowed() == {"other-type"}

    def test_a_team_borrows_up_to_its_limit_and_its_urgent_work_displaces_its_own(self):
        bench = Bench(make_nodes(1, 8), {"teams": {"a": {"quota": 1, "limit": 2}}})
        for name in ("one", "two", "three"):
            bench.submit(name, team="a")
        assert (bench.running(), bench.reason("three")) == ({"one", "two"}, "team_limit")
        assert bench.submit("urgent", team="a", priority="high") == ["two"]
        assert "urgent" not in bench.running()
        bench.finish("two")
        assert bench.running() == {"one", "urgent"}


class TestPlacement:
    def test_a_gang_gets_all_its_nodes_or_none_and_never_mixes_types(self):
        bench = Bench(make_nodes(2, 8) + make_nodes(2, 8, "a100", "m"))
        bench.submit("three", gpus=8, nodes=3)
        assert bench.running() == set()
        assert bench.reason("three") == "never_fits"

    def test_whole_nodes_are_kept_free(self):
        bench = Bench(make_nodes(3, 8))
        for name, gpus in (("a", 5), ("b", 6), ("c", 2), ("d", 3)):
            bench.submit(name, gpus=gpus)
        assert [bench.nodes_of(name) for name in "abcd"] == [["n0"], ["n1"], ["n1"], ["n0"]]

    def test_a_gang_stays_under_one_switch(self):
        bench = Bench(make_nodes(6, 8, per_switch=3))
        bench.submit("pair", gpus=8, nodes=2)
        bench.submit("second-pair", gpus=8, nodes=2)
        assert bench.nodes_of("second-pair") == ["n3", "n4"]

    def test_cpus_and_memory_count(self):
        bench = Bench(make_nodes(1, 4))
        bench.submit("hog", gpus=1, millicpus=30_000)
        bench.submit("share")
        bench.submit("frugal", millicpus=1000)
        assert bench.running() == {"hog", "frugal"}


@pytest.mark.parametrize(
    ("victim", "newcomer", "evicts"),
    [
        (("none", "low"), ("none2", "normal"), True),
        (("none", "normal"), ("none2", "normal"), False),
        (("owns", "low"), ("none", "high"), False),
        (("owns", "high"), ("none", "serving"), True),
        (("owns", "low"), ("owns2", "normal"), True),
        (("owns", "normal"), ("owns2", "normal"), False),
        (("none", "high"), ("owns", "low"), True),
        (("none", "serving"), ("owns", "high"), False),
        (("none", "serving"), ("owns", "serving"), False),
        (("owns", "low"), ("owns", "normal"), True),
    ],
)
def test_who_may_evict_whom(victim, newcomer, evicts):
    bench = Bench(make_nodes(1, 1), teams(owns=1, owns2=1))
    bench.submit("victim", team=victim[0], priority=victim[1])
    bench.wait(HOUR_MS)
    assert bench.submit("newcomer", team=newcomer[0], priority=newcomer[1]) == (["victim"] if evicts else [])


def test_borrowed_gpus_are_reclaimed_only_after_min_runtime():
    bench = Bench(make_nodes(1, 1), teams(owns=1))
    bench.submit("borrower", team="none")
    started_ms = bench.now_ms
    assert bench.submit("owner", team="owns") == []
    assert (bench.reason("owner"), bench.plan.next_ms) == ("min_runtime", started_ms + 5 * MINUTE_MS)
    assert bench.wait(5 * MINUTE_MS) == ["borrower"]


class TestVictims:
    def test_the_lowest_priority_goes_although_it_loses_more(self):
        bench = Bench(make_nodes(1, 4))
        bench.submit("low", gpus=3, priority="low")
        bench.submit("normal")
        assert bench.submit("urgent", priority="high") == ["low"]

    def test_a_fresh_checkpoint_makes_the_least_loss(self):
        bench = Bench(make_nodes(1, 3))
        bench.submit("saved", gpus=2)
        bench.submit("unsaved", gpus=1)
        bench.wait(30 * MINUTE_MS)
        bench.state.note_checkpoint("saved", bench.now_ms)
        assert bench.submit("urgent", priority="high") == ["saved"]

    def test_loss_counts_at_most_an_hour(self):
        bench = Bench(make_nodes(1, 3))
        bench.submit("ancient", gpus=1)
        bench.wait(100 * HOUR_MS)
        bench.submit("recent", gpus=2)
        bench.wait(40 * MINUTE_MS)
        assert bench.submit("urgent", priority="high") == ["ancient"]

    def test_work_without_grace_loses_all_its_time(self):
        bench = Bench(make_nodes(1, 3))
        bench.submit("ancient", gpus=1, grace_ms=0)
        bench.wait(100 * HOUR_MS)
        bench.submit("recent", gpus=2, grace_ms=0)
        bench.wait(40 * MINUTE_MS)
        assert bench.submit("urgent", priority="high") == ["recent"]

    def test_restart_time_counts(self):
        bench = Bench(make_nodes(1, 2))
        bench.submit("quick")
        bench.submit("slow", restart_ms=HOUR_MS)
        assert bench.submit("urgent", priority="high") == ["quick"]

    def test_victims_that_prove_unneeded_are_restored(self):
        bench = Bench(make_nodes(1, 5))
        bench.submit("small", gpus=1)
        bench.submit("large", gpus=4)
        assert bench.submit("urgent", gpus=4, priority="high") == ["large"]

    def test_nothing_is_evicted_unless_the_newcomer_then_fits(self):
        bench = Bench(make_nodes(1, 4))
        bench.submit("low", gpus=2, priority="low")
        bench.submit("peer", gpus=2, priority="high")
        assert bench.submit("urgent", gpus=3, priority="high") == []

    def test_what_a_victim_leaves_over_serves_the_next_newcomer(self):
        bench = Bench(make_nodes(2, 4))
        bench.submit("first", gpus=4)
        bench.submit("second", gpus=4)
        assert len(bench.submit("r1", priority="serving")) == 1
        assert bench.submit("r2", priority="serving") == []
        assert bench.reason("r2") == "evicting"

    def test_freed_gpus_wait_for_the_newcomer_while_a_slower_victim_leaves(self):
        bench = Bench(make_nodes(1, 2))
        bench.submit("fast", priority="low")
        bench.submit("slow", priority="low")
        bench.submit("urgent", gpus=2, priority="high")
        bench.submit("backfill", priority="high", team="other")
        bench.finish("fast")
        assert bench.running() == set()
        bench.finish("slow")
        assert bench.running() == {"urgent"}

    def test_a_claim_on_a_run_that_will_not_die_expires_and_the_newcomer_goes_elsewhere(self):
        bench = Bench(make_nodes(2, 1))
        bench.submit("other", priority="normal")
        bench.submit("undead", priority="low")
        assert bench.submit("urgent", priority="high") == ["undead"]
        assert bench.wait(30 * SECOND_MS + EXIT_ALLOWANCE_MS) == ["other"]

    def test_grace_is_capped_by_the_newcomers_priority_and_serving_hurries_a_slow_exit(self):
        bench = Bench(make_nodes(1, 1))
        bench.submit("victim", priority="low", grace_ms=HOUR_MS)
        bench.submit("normal")
        assert Evict("victim", "normal", "priority", bench.now_ms + 10 * MINUTE_MS) in bench.plan.steps
        bench.submit("replica", priority="serving")
        assert Hurry("victim", bench.now_ms + 2 * MINUTE_MS) in bench.plan.steps
        bench.finish("victim")
        assert bench.running() == {"replica"}

    def test_a_run_that_is_stopping_keeps_its_grace_against_work_that_does_not_outrank_it(self):
        bench = Bench(make_nodes(1, 1))
        bench.submit("leaving", grace_ms=HOUR_MS)
        deadline_ms = bench.now_ms + HOUR_MS
        bench.state.begin_stop("leaving", deadline_ms)
        bench.submit("next")
        assert bench.state.holdings["leaving"].deadline_ms == deadline_ms
        assert bench.state.holdings["next"].deadline_ms == deadline_ms + EXIT_ALLOWANCE_MS

    def test_observe_mode_only_says_whom_it_would_evict(self):
        bench = Bench(make_nodes(1, 1), {"eviction": {"mode": "observe"}})
        bench.submit("victim")
        assert bench.submit("urgent", priority="high") == []
        assert bench.words("urgent") == "it would evict victim, but eviction is in observe mode"


def test_two_teams_do_not_reclaim_and_displace_for_ever():
    bench = Bench(make_nodes(1, 4), teams(a=3, b=3))
    for team in "ab":
        bench.submit(f"{team}-wide", team=team, gpus=4, priority="high")
        bench.submit(f"{team}-inside", team=team, gpus=3, priority="low")
    assert bench.run_until_evictions_stop() > 0
    assert bench.running() in ({"a-inside"}, {"b-inside"})


def test_a_claim_is_not_handed_round_for_ever():
    bench = Bench(make_nodes(2, 4), teams(a=3, c=6))
    bench.submit("borrower", team="a", priority="high", gpus=4, nodes=2)
    bench.submit("too-wide-for-quota", team="c", gpus=4, nodes=2)
    bench.submit("inside", team="c", priority="low", gpus=4)
    assert bench.run_until_evictions_stop() > 0
    assert bench.running() == {"inside"}
