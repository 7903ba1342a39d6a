"""Spares, costs and renewals."""

import re
from datetime import UTC
from decimal import Decimal
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupool.domain.units import DAY_MS
from gpupool.ledger.money.contracts import Contract
from gpupool.planner.faults import FaultRate
from gpupool.planner.renewal import Adviser
from gpupool.planner.spares import spare_nodes
from tests.planner.tables import DEMAND, JOBS, WEEK, at, by_day, by_night, hourly, job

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
        "given_gpus": None,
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


def test_a_node_that_died_long_ago_is_down_only_for_the_time_on_record(plan):
    demand = plan.write("a.csv", DEMAND, hourly(by_day))
    faults = plan.write("faults.csv", "node,start,end", [("dead", at(-2400), ""), ("n", at(5), at(7))])
    found = plan(demand, faults, "--nodes", "20")["faults"]
    assert (found["faults"], found["days"], found["down_node_hours"]) == (1, 7, WEEK + 2)


def test_slurms_events_of_one_outage_are_one_fault(plan):
    states = ("DRAIN", "DOWN+DRAIN", "DOWN*+DRAIN")
    rows = [
        (f"{node}|{at(first + step)}|{at(first + step + 1)}|{state}|gres/gpu=8|xid",)
        for node, first in (("n1", 0), ("n2", 3), ("n1", 50))
        for step, state in enumerate(states)
    ]
    events = plan.write("events.txt", "NodeName|Start|End|State|TRES|Reason", rows)
    found = plan(plan.write("a.csv", DEMAND, hourly(by_day)), events, "--nodes", "20")["faults"]
    assert (found["faults"], found["down_node_hours"]) == (3, 9)


@pytest.mark.parametrize(("a100", "gpu_hours"), [(4, 8), (8, None)])
def test_a_failed_node_has_the_gpus_of_the_plans_nodes(plan, a100, gpu_hours):
    jobs = plan.write("a.csv", f"{JOBS},gpu_type", [job(0, 100, 4, "h100"), job(0, 100, 4, "a100")])
    faults = plan.write("faults.csv", "node,start,end", [("n", at(5), at(7))])
    sizes = "--node-gpus", "h100=4", "--node-gpus", f"a100={a100}"
    assert plan(jobs, faults, "--nodes", "20", *sizes)["faults"]["down_gpu_hours"] == gpu_hours


def test_a_given_size_is_priced_with_its_spares(plan):
    arguments = plan.write("a.csv", DEMAND, hourly(by_day)), "--size", "16", "--price", "2"
    arguments += "--node-mtbf", "20d", "--repair-time", "1d"
    gpus = {one["option"]: one["gpus"] for one in plan(*arguments).only["money"]["options"]}
    assert gpus["given"] == gpus["shared_replay"] == 24
    assert "That takes 8 more as spares" in " ".join(plan.run(*arguments).stdout.split())


def contract(name="a", gpus=64, end=100, start=-100, notice=None, price=2, **terms):
    notice_ms = None if notice is None else notice * DAY_MS
    return Contract(name, gpus, None, start * DAY_MS, end * DAY_MS, Decimal(price), "USD", notice_ms, **terms)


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


def test_a_commitment_is_not_cut_by_what_it_must_cover_when_another_ends():
    first, second = advised(
        16, contract("first", 16, resizable=False), contract("second", 16, 300, resizable=True)
    )
    assert (first.renew_gpus, second.renew_gpus, "resized now" in second.advice) == (0, 16, False)
    assert "16 GPUs too many are paid for until then, at 76,800 USD" in first.advice


def test_the_dearer_commitment_is_cut_and_the_cheaper_renewed():
    cheap, dear = advised(
        16, contract("cheap", 16, price=1, resizable=True), contract("dear", 16, 300, price=5, resizable=True)
    )
    assert (cheap.renew_gpus, dear.renew_gpus, "resized now" in cheap.advice) == (16, 0, False)
    assert "saves paying for 16 GPUs until at least 1970-04-11, at 192,000 USD" in dear.advice


def test_a_successor_that_begins_the_next_day_is_not_bought_twice():
    old, new = advised(16, contract("old"), contract("new", start=101, end=400))
    assert (old.renew_gpus, new.renew_gpus) == (0, 16)
    assert "new begins only on 1970-04-12" in old.advice


@given(
    st.integers(1, 20),
    st.lists(
        st.tuples(st.integers(1, 12), st.integers(1, 5), st.integers(1, 3), st.booleans()),
        min_size=1,
        max_size=4,
    ),
)
def test_following_all_the_advice_never_leaves_too_few(nodes, terms):
    contracts = {
        str(at): contract(str(at), 8 * size, 50 * end, price=price, resizable=resizable)
        for at, (size, end, price, resizable) in enumerate(terms)
    }
    renewals = advised(8 * nodes, *contracts.values())

    def gpus_on(day, renewal):
        if contracts[renewal.commitment].end_ms <= day * DAY_MS:
            return renewal.renew_gpus
        cut = re.search(r"saves paying for (\d+)|and (\d+) more GPUs are needed already", renewal.advice)
        return renewal.gpus + (int(cut[2] or 0) - int(cut[1] or 0) if cut else 0)

    today = sum(one.gpus for one in renewals)
    assert sum(gpus_on(0, one) for one in renewals) >= min(today, 8 * nodes)
    first_end = min(one.end_ms for one in contracts.values()) // DAY_MS
    assert all(sum(gpus_on(day, one) for one in renewals) >= 8 * nodes for day in range(first_end, 300, 50))


@pytest.mark.parametrize(
    ("at_end", "renews"),
    [
        *(
            (text, True)
            for text in ("renew", "auto_renew", "Auto-renewal", "rolls over", "renewed automatically")
        ),
        ("auto-renews for 12 months if no notice is given", True),
        ("renews unless cancelled; price may rise", True),
        ("unless notice is given, it renews", True),
        *(
            (text, False)
            for text in ("expires", "no auto-renewal", "non-renewing", "renewable", "may extend")
        ),
        ("ends; controller returns the nodes", False),
        ("expires unless renewed", False),
        ("can be renewed", False),
    ],
)
def test_what_happens_at_the_end_is_read_as_people_write_it(at_end, renews):
    (renewal,) = advised(40, contract(notice=-1, at_end=at_end))
    assert renewal.renew_gpus == (64 if renews else 40)


def test_two_pools_commitments_of_one_name_are_two_commitments():
    soon, late = advised(96, contract("year", 64), contract("year", 32, end=200))
    assert (soon.renew_gpus, late.renew_gpus) == (64, 32)
    assert "resized" not in soon.advice + late.advice
