"""Spares, costs and renewals."""

from datetime import UTC
from decimal import Decimal
from math import comb

import pytest

from gpupool.domain.units import DAY_MS
from gpupool.ledger.contracts import Contract
from gpupool.planner.faults import FaultRate
from gpupool.planner.renewal import Adviser
from gpupool.planner.spares import spare_nodes
from tests.planner.tables import DEMAND, WEEK, at, by_day, by_night, hourly

FOREVER = {"start": "2026-01-01", "end": "2999-01-01"}


@pytest.mark.parametrize(
    ("nodes", "down", "availability"), [(1, 0.005, 0.99), (8, 0.1, 0.9), (200, 0.02, 0.999)]
)
def test_spares_are_the_fewest_that_keep_the_pool_whole(nodes, down, availability):
    def whole(spares):
        total = nodes + spares
        return sum(comb(total, out) * down**out * (1 - down) ** (total - out) for out in range(spares + 1))

    spares = spare_nodes(nodes, FaultRate(1, down), availability)
    assert whole(spares - 1) < availability <= whole(spares)


def test_nodes_that_fail_together_need_more_spares(plan):
    demand = plan.write("a.csv", DEMAND, hourly(lambda hour: 8 * 80, 200))
    in_turn = [(f"n{node}", at(10 * node), at(10 * node + 10)) for node in range(20)]
    together = [(node, at(50), at(60)) for node, _, _ in in_turn]
    plans = [
        plan(demand, plan.write("faults.csv", "node,start,end", rows), "--nodes", "100", "--method", "peak")
        for rows in (in_turn, together)
    ]
    assert plans[0]["faults"] == plans[1]["faults"]
    assert plans[0]["faults"] == {
        "faults": 20,
        "nodes": 100,
        "days": 200 / 24,
        "down_node_hours": 200,
        "down_gpu_hours": 1600,
        "lost_work_gpu_hours": None,
        "node_mtbf_hours": 1000,
        "node_availability": 0.99,
    }
    assert [one.only["needed_gpus"] for one in plans] == [8 * 83, 8 * 100]


def test_a_node_with_two_faults_at_once_is_down_once(plan):
    demand = plan.write("a.csv", DEMAND, hourly(by_day))
    faults = plan.write(
        "faults.csv", "node,start,end", [("n", at(0), at(4)), ("n", at(1), at(2)), ("n", at(3), at(6))]
    )
    made = plan(demand, faults)
    assert made["faults"]["down_node_hours"] == 6
    assert made.warns("--nodes says how many")
    assert made.warns("3 faults in 7 days says little")


def test_each_separate_pool_needs_spares_of_its_own(plan):
    files = plan.write("day.csv", DEMAND, hourly(by_day)), plan.write("night.csv", DEMAND, hourly(by_night))
    made = plan(*files, "--node-mtbf", "99d", "--repair-time", "1d", "--availability", "99.9")
    assert made.only["spares"] == {
        "availability": 0.999,
        "node_availability": 0.99,
        "separate_gpus": 16,
        "shared_gpus": 8,
    }
    assert (made.sizes("replay"), made.only["separate_gpus"], made.only["needed_gpus"]) == ((32, 16), 48, 24)


def test_each_option_has_its_cost_at_the_commitments_mean_price(plan):
    files = plan.write("day.csv", DEMAND, hourly(by_day)), plan.write("night.csv", DEMAND, hourly(by_night))
    commitments = {
        "a": {"gpus": 30, "price_per_gpu_hour": 2, "currency": "EUR", **FOREVER},
        "b": {"gpus": 10, "price_per_gpu_hour": 4, "currency": "EUR", **FOREVER},
        "over": {"gpus": 99, "price_per_gpu_hour": 9, "start": "2020-01-01", "end": "2021-01-01"},
    }
    made = plan(*files, *plan.pool(commitments=commitments), "--size", "24")
    money = made.only["money"]
    assert (money["currency"], money["price_per_gpu_hour"], money["cheapest_mix"]) == ("EUR", 2.5, None)
    gpus = {
        "today": 40,
        "separate_peak": 32,
        "shared_peak": 16,
        "separate_replay": 32,
        "shared_replay": 16,
        "given": 24,
    }
    assert {one["option"]: one["per_year"] for one in money["options"]} == {
        option: count * 2.5 * 8760 for option, count in gpus.items()
    }
    assert [(one["commitment"], one["renew_gpus"]) for one in made.only["renewals"]] == [("b", 0), ("a", 16)]


def test_currencies_are_never_mixed_and_no_price_is_made_up(plan):
    demand = plan.write("a.csv", DEMAND, hourly(by_day))
    two = {code: {"gpus": 8, "price_per_gpu_hour": 2, "currency": code, **FOREVER} for code in ("EUR", "USD")}
    mixed, unpriced = plan(demand, *plan.pool(commitments=two)), plan(demand, "--on-demand-price", "4")
    assert (mixed.only["money"], unpriced.only["money"]) == (None, None)
    assert mixed.warns("not converted")
    assert unpriced.warns("Give --price")


@pytest.mark.parametrize(("on_demand", "committed"), [(1.5, 0), (3, 8), (5, 16), (9, 24)])
def test_a_node_is_worth_committing_to_if_it_is_needed_often_enough(plan, on_demand, committed):
    """At 2 an hour. The first node is always needed, the second half the time, and the third a quarter."""
    demand = plan.write("a.csv", DEMAND, hourly(lambda hour: (8, 8, 13, 24)[hour % 4], WEEK))
    mix = plan(demand, "--price", "2", "--on-demand-price", on_demand).only["money"]["cheapest_mix"]
    hours = 8760 * 8 * sum([1, 0.5, 0.25][committed // 8 :])
    assert mix == {
        "committed_gpus": committed,
        "on_demand_gpu_hours_per_year": hours,
        "per_year": 2 * 8760 * committed + on_demand * hours,
    }


def contract(name="a", gpus=64, end=100, start=-100, notice=None, **terms):
    notice_ms = None if notice is None else notice * DAY_MS
    return Contract(name, gpus, None, start * DAY_MS, end * DAY_MS, Decimal(2), "USD", notice_ms, **terms)


def advised(needed, *contracts):
    return Adviser(needed, 8, 0, UTC).renewals(contracts)


@pytest.mark.parametrize(
    ("needed", "terms", "renewed", "words"),
    [
        (64, {}, 64, "Renew all 64 GPUs on 1970-04-11."),
        (
            40,
            {"notice": 30},
            40,
            "Renew with 40 GPUs in place of 64 on 1970-04-11. Give notice by 1970-01-31, in 30",
        ),
        (
            40,
            {"resizable": False},
            40,
            "cannot be resized, so 24 GPUs too many are paid for until then, at 115,200",
        ),
        (40, {"resizable": True}, 40, "saves paying for 24 GPUs until then, at 115,200 USD"),
        (40, {"exchangeable": True}, 40, "They can be exchanged"),
        (80, {"resizable": True}, 80, "16 more GPUs are needed already"),
        (80, {}, 80, "Until then, 16 more GPUs are needed"),
        (40, {"notice": 30, "at_end": "auto-renews"}, 40, "Without notice, it renews as it is."),
        (
            40,
            {"notice": -1, "at_end": "Renews"},
            64,
            "since notice was due by 1969-12-31. 40 would be the right",
        ),
        (40, {"notice": -1, "at_end": "does not renew"}, 40, "check that the terms can still be chosen"),
    ],
)
def test_advice_respects_the_terms(needed, terms, renewed, words):
    (renewal,) = advised(needed, contract(**terms))
    assert (renewal.renew_gpus, words in renewal.advice) == (renewed, True), renewal.advice


def test_commitments_are_cut_as_they_end_and_a_signed_successor_counts():
    def renewed(*contracts):
        return [(one.commitment, one.renew_gpus) for one in advised(104, *contracts)]

    assert renewed(contract("late", end=200), contract("soon")) == [("soon", 40), ("late", 64)]
    assert renewed(contract("old"), contract("new", 104, start=100, end=400)) == [("old", 0), ("new", 104)]
    locked = contract("locked", 96, notice=-1, at_end="renews")
    assert renewed(locked, contract("free", end=200)) == [("locked", 96), ("free", 8)]
    assert renewed(contract(end=-1)) == []
