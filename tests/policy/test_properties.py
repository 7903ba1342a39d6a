"""What holds for any pool and any work."""

import copy

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gpupool.domain.node import NodeState
from gpupool.domain.priority import Priority
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from gpupool.policy.decide import decide
from gpupool.policy.demand import BLOCK, Ask, Demand
from gpupool.policy.eviction import VictimFinder
from gpupool.policy.reach import Reach
from gpupool.policy.recent_use import HALF_LIFE_MS, RecentUse
from gpupool.policy.shapes import shapes_of
from gpupool.policy.standing import Standing
from gpupool.policy.state import PoolState
from tests.simulation.world import make_nodes
from tests.support.bench_pool import Bench
from tests.support.fingerprint import fingerprint

quotas = st.sampled_from([0, 1, 2, 3, 4, 6, 10**9])
teams = st.builds(
    lambda quota, more: {"quota": quota, "limit": more and quota + more}, quotas, st.sampled_from([None, 2])
)
policies = st.fixed_dictionaries(
    {
        "teams": st.fixed_dictionaries(dict.fromkeys("abc", teams)),
        "guarantees": st.sampled_from([{}, {"g": {"gpus": 2, "gpu_type": "h100"}}]),
        "eviction": st.fixed_dictionaries(
            {"min_runtime": st.sampled_from([0, 300]), "hold_after": st.sampled_from([0, 600])}
        ),
    }
)
pools = st.builds(
    lambda count, others: make_nodes(count, 4) + make_nodes(others, 2, "a100", "m"),
    st.integers(1, 3),
    st.integers(0, 1),
)
asks = st.fixed_dictionaries(
    {
        "team": st.sampled_from("abc"),
        "priority": st.sampled_from(["low", "normal", "high", "serving"]),
        "gpus": st.integers(0, 4),
        "nodes": st.sampled_from([1, 1, 1, 2]),
        "millicpus": st.sampled_from([None, None, None, 20_000]),
    },
    optional={"guarantee": st.just("g"), "siblings": st.just("endpoint")},
)
acts = st.one_of(
    st.tuples(st.just("submit"), asks),
    st.tuples(st.sampled_from(["finish", "requeue", "close", "open"]), st.integers(0, 100)),
    st.tuples(st.just("wait"), st.sampled_from([1, MINUTE_MS, HOUR_MS])),
)


def play(bench, number, act, argument):
    work = sorted(
        name for name in [*bench.state.holdings, *bench.state.queue.demands] if name.startswith("job")
    )
    if act == "submit":
        bench.enqueue(f"job{number}", **argument)
    elif act == "wait":
        bench.now_ms += argument
    elif act in ("close", "open"):
        name = sorted(bench.nodes)[argument % len(bench.nodes)]
        bench.set_node(name, NodeState.DRAINING if act == "close" else NodeState.READY)
    elif work:
        name = work[argument % len(work)]
        bench.requeue(name) if act == "requeue" else bench.state.remove(name, bench.now_ms)


def from_scratch(bench):
    state = PoolState(bench.state.rules)
    for node in bench.nodes.values():
        state.set_node(node)
    for holding in sorted(bench.state.holdings.values(), key=lambda one: one.demand.ask.priority != BLOCK):
        state.hold(holding._replace(block=None))
    for demand in bench.state.queue.demands.values():
        state.enqueue(demand)
    return state


def shapes(state):
    return [(example.node, room, nodes) for example, room, nodes in shapes_of(state, "h100")]


def submits(priority, gpus, nodes=1):
    return "submit", {"team": "a", "priority": priority, "gpus": gpus, "nodes": nodes, "millicpus": None}


A_HOLD_IS_TAKEN_OVER = [
    submits("normal", 3),
    submits("low", 2, 2),
    submits("normal", 2),
    submits("normal", 3),
]


@settings(deadline=None, max_examples=150)
@given(pools, policies, st.lists(acts, min_size=10, max_size=40))
@example(make_nodes(2, 4), {"teams": {"a": {}}, "eviction": {"hold_after": 0}}, A_HOLD_IS_TAKEN_OVER)
def test_the_indexed_state_equals_one_rebuilt_from_scratch_and_decides_alike(nodes, policy, story):
    bench = Bench(nodes, policy)
    for number, (act, argument) in enumerate(story):
        play(bench, number, act, argument)
        rebuilt = from_scratch(bench)
        assert fingerprint(rebuilt) == fingerprint(bench.state)
        assert shapes(rebuilt) == shapes(bench.state)
        rebuilt.recent_use, rebuilt.holds = copy.deepcopy(bench.state.recent_use), dict(bench.state.holds)
        bench.decide()
        assert decide(rebuilt, bench.now_ms) == bench.plan
        assert (rebuilt.verdicts, rebuilt.holds) == (bench.state.verdicts, bench.state.holds)
        bench.decide()
        for space in bench.state.nodes.values():
            assert min(*space.now.room, *space.later.room) >= 0
        for account in bench.state.accounts.values():
            assert account.limit is None or account.gpus_now <= account.limit


@settings(deadline=None, max_examples=300)
@given(pools, policies, st.lists(asks, min_size=4, max_size=14))
def test_with_fixed_demand_evictions_stop_whatever_the_quotas(nodes, policy, work):
    bench = Bench(nodes, policy)
    for number, ask in enumerate(work):
        bench.submit(f"job{number}", **ask)
    assert bench.run_until_evictions_stop() < 300


@settings(deadline=None, max_examples=150)
@given(pools, policies, st.lists(acts, min_size=10, max_size=30), st.lists(asks, min_size=5, max_size=5))
def test_a_search_that_is_ruled_out_would_have_failed(nodes, policy, story, newcomers):
    bench = Bench(nodes, policy)
    for number, (act, argument) in enumerate(story):
        play(bench, number, act, argument)
        bench.decide()
        state, afresh = bench.state, Reach(bench.state)
        for ask in newcomers:
            demand = Demand("new", Ask(**ask | {"priority": Priority(ask["priority"]).level}), bench.now_ms)
            standing = Standing(demand.ask, state.account(ask["team"], "h100").would_be_inside(demand))
            is_ruled_out = state.reach.rules_out(standing, "h100")
            assert is_ruled_out == afresh.rules_out(standing, "h100")
            finder = VictimFinder(state, bench.now_ms + HOUR_MS)
            assert not (is_ruled_out and finder._search(demand, standing, "h100", ()))


@given(st.permutations([(2, 0), (-2, HOUR_MS), (1, HOUR_MS), (-1, 3 * HOUR_MS)]))
def test_recent_use_halves_each_day_in_whatever_order_it_is_told(changes):
    use = RecentUse()
    for gpus, at_ms in changes:
        use.change(gpus, at_ms)
    assert use.gpu_seconds(3 * HOUR_MS) == pytest.approx(4 * 3600, rel=0.06)
    assert use.gpu_seconds(3 * HOUR_MS + HALF_LIFE_MS) == pytest.approx(
        use.gpu_seconds(3 * HOUR_MS) / 2, abs=1
    )
