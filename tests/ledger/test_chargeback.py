"""Named cases of the usage report, with figures that can be checked by hand."""

from dataclasses import replace
from decimal import Decimal

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.priority import Priority
from gpupool.domain.units import HOUR_MS as H
from gpupool.ledger.hours.standing import Quotas
from gpupool.ledger.measures.activity import Activity
from gpupool.ledger.money.terms import MonthlyCost
from gpupool.ledger.question import keys_in
from gpupool.ledger.record.facts import LossFact
from tests.ledger.builders import block, books_of, column, contract, node, report_of, run

JANUARY_H = 31 * 24
NODE = ("node/n", node(), 0, None)
KWH = 3_600_000_000


def january(**terms):
    """Of 2,976 hours: 100 used by llm, 744 guaranteed to chat, of which it uses 44, and 2,132 free."""
    return books_of(
        NODE,
        ("block/b", block("g0"), 0, None),
        ("run/a", run("g1", "g2"), 0, 50),
        ("run/b", run("g0", project="chat", team="product", guarantee="prod", is_in_block=True), 0, 44),
        until_h=JANUARY_H,
        contracts=(contract("year", 4, end_h=365 * 24, price="2"),),
        **terms,
    )


def test_separate_overhead_leaves_a_row_its_hours_times_the_price():
    report = report_of(january(costs=(MonthlyCost("storage", Decimal(1000), "USD"),)))
    assert column(report, "cost") == {("chat",): 1488, ("llm",): 200}
    assert {(one.name, one.gpu_hours, one.cost) for one in report.overhead_items} == {
        ("free", 2132, 4264),
        ("storage", None, 1000),
    }
    assert (report.contract_cost, report.overhead_cost) == ({"USD": 5952}, {"USD": 5264})
    assert report.total_cost == {"USD": 6952}


def test_spread_overhead_goes_by_charged_hours():
    report = report_of(january(costs=(MonthlyCost("storage", Decimal(1000), "USD"),)), overhead="spread")
    assert column(report, "overhead_cost") == {("chat",): Decimal("4640.31"), ("llm",): Decimal("623.69")}
    assert column(report, "cost") == {("chat",): Decimal("6128.31"), ("llm",): Decimal("823.69")}
    assert report.overhead_cost == {"USD": 0}


def test_a_commitments_unused_hours_are_spread_over_those_who_used_it():
    contracts = contract("dear", 2, price="10"), contract("cheap", 2, price="1")
    held = NODE, ("run/a", run("g0", project="a"), 0, 10), ("run/b", run("g2", project="b"), 0, 10)
    report = report_of(books_of(*held, until_h=10, contracts=contracts), overhead="spread")
    assert column(report, "cost") == {("a",): 200, ("b",): 20}


def test_overhead_with_nobody_to_bear_it_stays_and_is_said():
    report = report_of(books_of(NODE, until_h=10, contracts=(contract("year", 4),)), overhead="spread")
    assert (report.rows, report.overhead_cost) == ([], {"USD": 84})
    assert any("keeps its overhead separate" in warning for warning in report.warnings)


def test_currencies_are_never_summed():
    contracts = contract("a", 1, price="1"), contract("b", 1, price="3", currency="EUR")
    costs = (MonthlyCost("power", Decimal(JANUARY_H * 5), "NOK"),)
    books = books_of(NODE, ("run/a", run("g0", "g1"), 0, 1), until_h=1, contracts=contracts, costs=costs)
    report = report_of(books, overhead="spread")
    assert {(row.gpu_hours, row.cost, row.currency) for row in report.rows} == {
        (1, 1, "USD"),
        (1, 3, "EUR"),
        (0, 5, "NOK"),
    }
    assert report.total_cost == {"EUR": 3, "NOK": 5, "USD": 1}


def test_hours_without_a_price_cost_unknown_and_not_nothing():
    held = NODE, ("run/a", run("g0", "g1"), 0, 1), ("run/b", run("g3", project="beyond"), 0, 1)
    report = report_of(books_of(*held, until_h=1, contracts=(contract("one", 1, price="1"),)))
    assert [(row.project, row.gpu_hours, row.cost) for row in report.rows] == [
        ("llm", 2, 1),
        ("beyond", 1, None),
    ]
    assert "cost leaves out hours that no commitment with a price covers" in report.warnings


def test_a_commitment_shows_its_use_what_the_rest_cost_and_its_dates():
    books = january()
    terms = books.header.tariff.today
    noticed = replace(terms.contracts[0], notice_ms=300 * 24 * H, region="eu", resizable=True)
    held = [(one.subject, one.fact, 0, one.end_ms and one.end_ms // H) for one in books.spans]
    books = books_of(*held, until_h=JANUARY_H, contracts=(noticed, contract("next", 1, 9000, 9100)))
    year, coming = report_of(books, now_h=JANUARY_H + 5).commitments
    assert (year.state, year.days_to_renewal, year.days_to_notice) == ("active", 334, 269)
    assert (year.used_share, year.unused_gpu_hours, year.unused_cost) == (144 / 2976, 2832, 5664)
    assert (year.cost, year.region, year.resizable) == (5952, "eu", True)
    assert (coming.state, coming.used_share, coming.gpu_hours["total"]) == ("upcoming", None, 0)


def test_hours_that_nobody_observed_are_not_called_unused():
    books = books_of(("node/n", node(), 10, None), until_h=20, contracts=(contract("year", 4),))
    (year,) = report_of(books, period_ms=(0, 10 * H)).commitments
    assert (year.cost, year.used_share, year.unused_cost) == (84, None, None)


def test_days_follow_the_clock_through_its_changes():
    start_h = 20_540 * 24  # 2026-03-28
    held = ("node/n", node(), start_h - 1, None), ("run/a", run("g0"), start_h - 1, None)
    books = books_of(*held, until_h=start_h + 70, timezone="Europe/Oslo")
    report = report_of(books, by="day", daily=True)
    assert list(column(report, "gpu_hours").items()) == [
        (("2026-03-28",), 24),
        (("2026-03-29",), 23),
        (("2026-03-30",), 24),
    ]
    assert [day.gpu_hours["total"] for day in report.days] == [96, 92, 96]


def test_a_cost_center_is_the_teams():
    report = report_of(january(cost_centers={"research": "4100"}), by="cost_center month")
    assert column(report, "gpu_hours") == {(None, "1970-01"): 744, ("4100", "1970-01"): 100}


def test_one_report_covers_several_pools_each_by_its_own_terms():
    other = books_of(
        NODE,
        ("run/a", run("g0"), 0, 10),
        until_h=10,
        name="other",
        contracts=(contract("year", 1, price="7"),),
    )
    report = report_of(january(), other, by="pool project")
    assert column(report, "cost") == {("pool", "chat"): 1488, ("pool", "llm"): 200, ("other", "llm"): 70}
    assert [(one.pool, one.cost) for one in report.commitments] == [("pool", 5952), ("other", 70)]
    assert any(one.startswith("other: it was exported before") for one in report.warnings)


def test_with_no_period_a_young_pool_is_charged_from_its_own_beginning():
    old = books_of(("node/n", node(), 0, None), until_h=2000, name="old")
    costs = (MonthlyCost("storage", Decimal(744), "EUR"),)
    young = books_of(("node/n", node(), 1990, None), until_h=2000, name="young", costs=costs)
    report = report_of(old, young)
    assert report.total_cost == {"EUR": 10}
    assert "young: it is reported from 1970-03-24, when its record begins" in report.warnings


def test_no_data_is_not_idle():
    held = NODE, *((f"run/{name}", run(f"g{at}", project=name), 0, 4) for at, name in enumerate("abc"))
    activity = [
        Activity("run/a", 0, 4 * H, 3 * H, 2 * H, 4 * H, 2 * KWH),
        Activity("run/b", 0, 4 * H, 4 * H, 0, 0, 0),
        Activity("node/n", 0, 4 * H, 0, 0, 4 * H, KWH),
    ]
    report = report_of(books_of(*held, until_h=4, activity=activity))
    assert {
        row.project: (row.busy_gpu_hours, row.idle_gpu_hours, row.unmeasured_gpu_hours, row.energy_kwh)
        for row in report.rows
    } == {"a": (2, 1, 1, 2), "b": (0, 4, 0, None), "c": (None, None, 4, None)}
    assert (report.used.energy_kwh, report.energy_kwh) == (2, 3)


def test_readings_beyond_a_runs_end_are_not_its_own():
    activity = [Activity("run/a", 0, 4 * H, 4 * H, 4 * H, 4 * H, 4 * KWH)]
    report = report_of(books_of(NODE, ("run/a", run("g0"), 0, 1), until_h=4, activity=activity))
    assert (report.used.busy_gpu_hours, report.used.energy_kwh, report.energy_kwh) == (1, 1, 4)


def test_runs_fill_the_quota_by_priority_then_age_and_one_that_is_not_wholly_inside_is_borrowed():
    held = (
        NODE,
        ("run/a", run("g0", "g1", name="old", submitted_ms=1), 0, 10),
        ("run/b", run("g2", name="young", submitted_ms=2), 0, 10),
        ("run/c", run("g3", name="urgent", priority=Priority.HIGH, submitted_ms=3), 4, 6),
    )
    quotas = [Quotas(H, {"research": {"h100": 2}}), Quotas(9 * H, {"research": 0})]
    report = report_of(books_of(*held, until_h=10, quotas=quotas), by="workload")
    assert {row.workload: (row.own_gpu_hours, row.borrowed_gpu_hours) for row in report.rows} == {
        "old": (12, 6),
        "young": (2, 7),
        "urgent": (2, 0),
    }


def test_without_quotas_nothing_is_own_or_borrowed():
    used = report_of(january()).used
    assert (used.guaranteed_gpu_hours, used.own_gpu_hours, used.borrowed_gpu_hours) == (44, None, None)


def test_lost_work_is_counted_when_it_was_done():
    loss = LossFact(2, "h100", "work", "llm", "research", "user", "fault")
    books = books_of(NODE, ("run/a", run("g0", "g1"), 0, 30), ("loss/a", loss, 20, 30), until_h=48)
    assert list(column(report_of(books, by="day"), "lost_to_faults_gpu_hours").values()) == [8, 12]


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ({"by": "teem"}, "Did you mean 'team'"),
        ({"overhead": "half"}, "separate or spread"),
        ({"timezone": "oslo"}, "Did you mean 'Europe/Oslo'"),
        ({"timezone": "../../etc/passwd"}, "not a time zone"),
        ({"month": "1970-01", "start": "1970-01-02"}, "either a month"),
        ({"start": "1970-02-01", "end": "1970-01-01"}, "before it starts"),
        ({"by": "day"}, "at most 3,660 days"),
    ],
)
def test_a_bad_question_is_refused(asked, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        report_of(books_of(NODE, until_h=100_000), **asked)


def test_keys_may_be_spelt_as_people_do():
    assert keys_in("Team, cost centre,GPU-type,,team") == ("team", "cost_center", "gpu_type")
