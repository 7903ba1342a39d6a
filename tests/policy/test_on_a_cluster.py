"""The rules that apply where a cluster places the work, as named cases against the bare policy."""

from dataclasses import replace

import pytest

from gpupool.domain.clusters.foreign_job import Resistance
from gpupool.domain.node import Placement
from gpupool.domain.priority import Priority
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from gpupool.policy.demand import Ask, Demand, Holding, Phase, block_demand
from gpupool.policy.leaving import is_clear
from gpupool.policy.moves import START_ALLOWANCE_MS
from gpupool.policy.plan import Start, Unclaim
from gpupool.policy.seating import seat
from tests.simulation.world import make_nodes
from tests.support.bench_pool import Bench

NONE, LAST_RESORT, TOTAL = Resistance.NONE, Resistance.LAST_RESORT, Resistance.TOTAL


class ClusterBench(Bench):
    def __init__(self, nodes, **policy):
        super().__init__(nodes, {"engine": "slurm", **policy})

    def seat(self, name, priority="normal", team="team", resistance=NONE, **gpus_by_node):
        """The cluster has started it there."""
        places = tuple(Placement(node, tuple(gpus), 0, 0) for node, gpus in gpus_by_node.items())
        ask = Ask(team, Priority(priority).level, len(places[0].gpus), len(places), resistance=resistance)
        return self._seat(Demand(name, ask, self.now_ms), places)

    def seat_block(self, index, node, gpu):
        return self._seat(block_demand("g", index, 1, None), (Placement(node, (gpu,), 0, 0),))

    def _seat(self, demand, places):
        gpu_type = self.nodes.get(places[0].node, self.nodes["n0"]).gpu_type
        return seat(self.state, Holding(demand, gpu_type, places, Phase.RUNNING, self.now_ms), self.now_ms)

    def want_block(self, index, gpu_type=None):
        self.state.enqueue(block_demand("g", index, 1, gpu_type))
        return self.decide()

    def is_clear(self, name):
        return is_clear(self.state, self.state.holdings[name])


class TestResistance:
    @pytest.mark.parametrize(
        ("first", "second", "gpus", "victims"),
        [
            (("low", LAST_RESORT), ("high", NONE), 1, ["second"]),
            (("low", LAST_RESORT), ("high", LAST_RESORT), 1, ["first"]),
            (("low", LAST_RESORT), ("serving", NONE), 1, ["first"]),
            (("low", LAST_RESORT), ("high", NONE), 2, ["second", "first"]),
            (("low", TOTAL), ("high", LAST_RESORT), 1, ["second"]),
            (("low", TOTAL), ("low", NONE), 2, []),
        ],
    )
    def test_who_gives_way(self, first, second, gpus, victims):
        bench = ClusterBench(make_nodes(1, 2))
        bench.seat("first", first[0], resistance=first[1], n0=[0])
        bench.seat("second", second[0], resistance=second[1], n0=[1])
        assert bench.submit("urgent", priority="serving", gpus=gpus) == victims

    def test_another_gpu_type_is_tried_before_the_last_resort(self):
        bench = ClusterBench(make_nodes(1, 1) + make_nodes(1, 1, "a100", "m"))
        bench.seat("shell", "low", resistance=LAST_RESORT, m0=[0])
        bench.seat("batch", "high", n0=[0])
        assert bench.submit("urgent", priority="serving") == ["batch"]

    def test_a_claim_of_a_job_that_cannot_be_requeued_is_taken_over_like_any(self):
        bench = ClusterBench(make_nodes(1, 1) + make_nodes(1, 1, "a100", "m"))
        bench.seat("leaving", "low", m0=[0])
        bench.seat("batch", "high", n0=[0])
        assert bench.submit("shell", resistance=LAST_RESORT) == ["leaving"]
        assert bench.submit("urgent", priority="serving") == []
        assert bench.nodes_of("urgent") == ["m0"]

    def test_not_even_a_guarantee_evicts_from_an_unmanaged_partition(self):
        bench = ClusterBench(make_nodes(1, 1))
        bench.seat("theirs", "low", resistance=TOTAL, n0=[0])
        assert bench.want_block(0) == []

    def test_work_on_a_node_that_is_no_longer_managed_is_not_evicted_to_get_under_a_limit(self):
        bench = ClusterBench(make_nodes(2, 1), teams={"team": {"limit": 1}})
        bench.seat("earlier", "low", n0=[0])
        bench.state.set_node(replace(bench.nodes["n0"], is_managed=False))
        assert bench.submit("urgent", priority="high") == []


@pytest.mark.parametrize(("barred", "victims"), [((), ["low"]), (("n0",), ["normal"]), (("n0", "n1"), [])])
def test_nothing_is_evicted_from_a_node_that_the_newcomer_cannot_use(barred, victims):
    bench = ClusterBench(make_nodes(3, 1))
    bench.seat("low", "low", n0=[0])
    bench.seat("normal", n1=[0])
    assert bench.submit("urgent", priority="high", barred=frozenset((*barred, "n2"))) == victims


@pytest.mark.parametrize("gpu_type", ["h100", "a100"])
def test_a_gang_over_two_types_is_a_victim_for_either(gpu_type):
    bench = ClusterBench(make_nodes(1, 2) + make_nodes(1, 2, "a100", "m"))
    bench.seat("gang", n0=[0, 1], m0=[0, 1])
    bench.enqueue("hopeless", priority="high", gpus=4)
    assert bench.submit("urgent", priority="high", gpu_type=gpu_type) == ["gang"]


class TestClaims:
    @pytest.fixture
    def bench(self):
        bench = ClusterBench(make_nodes(1, 2))
        bench.seat("victim", "low", n0=[0, 1])
        assert bench.submit("urgent", priority="high") == ["victim"]
        return bench

    def test_the_policy_starts_nothing_and_keeps_the_room_for_the_cluster_to_use(self, bench):
        assert not bench.is_clear("urgent")
        bench.finish("victim")
        assert bench.is_clear("urgent")
        assert not any(isinstance(step, Start) for step in bench.plan.steps)
        assert bench.plan.next_ms == bench.now_ms + START_ALLOWANCE_MS

    def test_one_that_is_not_used_expires_and_evicts_no_more(self, bench):
        bench.finish("victim")
        bench.wait(START_ALLOWANCE_MS)
        assert bench.plan.steps == [Unclaim("urgent", was_unused=True)]
        bench.seat("backfill", "low", n0=[0, 1])
        assert bench.wait(HOUR_MS) == []

    def test_one_whose_victim_never_left_does_not_count_as_unused(self, bench):
        bench.wait(HOUR_MS)
        assert bench.plan.steps == [Unclaim("urgent")]

    def test_it_moves_to_other_gpus_of_its_node(self, bench):
        bench.finish("victim")
        (moved,) = bench.seat("backfill", n0=[0]).moved
        assert (moved.demand.id, moved.placements[0].gpus) == ("urgent", (1,))

    @pytest.mark.parametrize("was_clear", [False, True])
    def test_it_goes_back_to_the_queue_when_its_room_is_taken(self, was_clear):
        bench = ClusterBench(make_nodes(1, 2))
        bench.seat("fast", "low", n0=[0])
        bench.seat("slow", "low", n0=[1])
        bench.submit("urgent", priority="high", gpus=2)
        for name in ("fast", "slow")[: 1 + was_clear]:
            bench.finish(name)
        ((claim, had_room),) = bench.seat("backfill", n0=[0]).displaced
        assert (claim.demand.id, had_room) == ("urgent", was_clear)
        assert "urgent" in bench.state.queue.demands

    def test_it_does_not_wait_for_a_limit_that_only_the_cluster_could_enforce(self):
        bench = ClusterBench(make_nodes(2, 1), teams={"team": {"limit": 1}})
        bench.seat("victim", "low", n0=[0])
        assert bench.submit("urgent", priority="high") == ["victim"]
        assert not bench.is_clear("urgent")
        bench.finish("victim")
        bench.seat("victim", "low", **{({"n0", "n1"} - {*bench.nodes_of("urgent")}).pop(): [0]})
        assert bench.is_clear("urgent")


@pytest.mark.parametrize(
    ("reported", "seated"),
    [
        ({"n0": [1]}, {"n0": (1,)}),
        ({"n0": [0, 1]}, {"n0": (1,)}),
        ({"n0": [1], "gone": [0]}, {"n0": (1,)}),
        ({"gone": [0]}, {}),
    ],
)
def test_seating_leaves_out_unknown_nodes_and_gpus_that_others_have(reported, seated):
    bench = ClusterBench(make_nodes(1, 2))
    bench.seat("earlier", n0=[0])
    assert {one.node: one.gpus for one in bench.seat("later", **reported).holding.placements} == seated


@pytest.mark.parametrize(
    ("elsewhere", "victim"),
    [(NONE, "elsewhere"), (LAST_RESORT, "beside"), (TOTAL, "beside")],
)
def test_a_second_block_evicts_on_another_node_unless_that_would_end_a_job(elsewhere, victim):
    bench = ClusterBench(make_nodes(2, 2))
    bench.seat_block(0, "n0", 0)
    bench.seat("beside", "low", n0=[1])
    bench.seat("elsewhere", "high", resistance=elsewhere, n1=[0, 1])
    assert bench.want_block(1) == [victim]


@pytest.mark.parametrize(
    ("policy", "ask", "at_once", "after_min_runtime"),
    [
        ({}, {"team": "owns"}, False, True),
        ({}, {"team": "borrows"}, False, False),
        ({}, {"team": "owns", "evicts": False}, False, False),
        ({"eviction": {"mode": "observe"}}, {"team": "owns"}, False, False),
        ({}, {"team": "borrows", "siblings": "endpoint"}, True, True),
    ],
)
def test_what_is_pinned_to_free_room(policy, ask, at_once, after_min_runtime):
    bench = ClusterBench(make_nodes(1, 1), teams={"owns": {"quota": 1}}, **policy)
    bench.submit("waiting", **ask)
    assert bench.reason("waiting") == ("evicting" if at_once else "cluster_queue")
    assert (bench.plan.next_ms is not None) == after_min_runtime
    bench.wait(MINUTE_MS if at_once else 5 * MINUTE_MS)
    assert ("waiting" in bench.state.claims) == after_min_runtime


@pytest.mark.parametrize(("holder_is_coming", "victims"), [(True, []), (False, ["low"])])
def test_work_for_a_guarantee_leaves_evicting_to_a_holder_that_is_being_queued(holder_is_coming, victims):
    bench = ClusterBench(make_nodes(1, 1))
    bench.seat("low", "low", n0=[0])
    block = block_demand("g", 0, 1, None)
    siblings = block.ask.siblings if holder_is_coming else None
    bench.state.enqueue(block._replace(ask=block.ask._replace(evicts=False, siblings=siblings)))
    assert bench.submit("replica", priority="serving", guarantee="g") == victims
