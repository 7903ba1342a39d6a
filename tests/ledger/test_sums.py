"""Buckets sum to the commitments and charges to the contracts, exactly, for any split of any period."""

from collections import Counter
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from gpupool.domain.units import HOUR_MS
from gpupool.domain.views.usage import GROUPINGS
from gpupool.ledger.export import ExportBooks, Header
from gpupool.ledger.hours.posting import Frame
from gpupool.ledger.hours.standing import Quotas
from gpupool.ledger.job_books import JobBooks, Policy
from gpupool.ledger.measures.activity import Activity
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.money.terms import MonthlyCost, Tariff, Terms
from gpupool.ledger.record.facts import LossFact, NodeFact, RunFact, Span
from tests.ledger.builders import block, report_of

FIRST_MS = 1_772_000_000_000  # Late February 2026: two month ends and two clock changes follow.
LAST_MS = FIRST_MS + 45 * 24 * HOUR_MS
QUOTAS = Quotas(0, {"a": 2, "b": {"h100": 1}})

moments = st.integers(FIRST_MS, LAST_MS)
periods = st.lists(moments, min_size=2, max_size=2, unique=True).map(sorted)
prices = st.decimals(0, 50, places=4)
currencies = st.sampled_from(["USD", "EUR"])
types = st.sampled_from(["h100", "a100"])
teams = st.sampled_from("abc")


@st.composite
def terms(draw):
    contracts = [
        Contract(
            f"c{number}",
            draw(st.integers(1, 6)),
            draw(types | st.none()),
            *draw(periods),
            draw(prices | st.none()),
            draw(currencies),
        )
        for number in range(draw(st.integers(1, 3)))
    ]
    costs = [MonthlyCost(name, draw(prices) * 100, draw(currencies)) for name in ("power", "storage")]
    return Terms(
        draw(st.sampled_from(["UTC", "Europe/Oslo", "America/Havana", "Asia/Kathmandu"])),
        tuple(sorted(contracts, key=lambda one: one.start_ms)),
        tuple(costs[: draw(st.integers(0, 2))]),
        {"a": "4100"},
    )


@st.composite
def pools(draw):
    spans, activity = [Span("block/b", *draw(periods), block("h100/0"))], []
    for gpu_type in ("h100", "a100"):
        gpus = tuple(f"{gpu_type}/{index}" for index in range(3))
        edges = [FIRST_MS + HOUR_MS, *(at_ms + 2 * HOUR_MS for at_ms in draw(periods)), None]
        for (start_ms, end_ms), condition in zip(pairwise(edges), ("up", "down", "up"), strict=True):
            spans.append(Span(f"node/{gpu_type}", start_ms, end_ms, NodeFact(gpus, gpu_type, condition)))
        for some in (gpus[:1], gpus[1:]):
            team, (start_ms, end_ms) = draw(teams), (at_ms + HOUR_MS for at_ms in draw(periods))
            whose, subject = (gpu_type, some[0], team, team, "user"), f"run/{some[0]}"
            spans.append(
                Span(subject, start_ms, draw(st.sampled_from([end_ms, None])), RunFact(some, *whose))
            )
            spans.append(Span(f"loss/{some[0]}", start_ms, end_ms, LossFact(len(some), *whose, "eviction")))
            measured_ms = draw(st.integers(0, end_ms - start_ms)) // 2
            busy_ms = draw(st.integers(0, measured_ms))
            activity.append(Activity(subject, start_ms, end_ms, measured_ms, busy_ms, 0, 0))
    frame, tariff = Frame(FIRST_MS + HOUR_MS, (QUOTAS,)), Tariff(draw(terms()))
    header = Header(
        pool="p", founded_ms=0, exported_ms=LAST_MS, tariff=tariff, frame=frame, spans=0, activity=0
    )
    return ExportBooks(header, spans, activity, "p")


@st.composite
def job_files(draw, sizes=(1.0, 2.0, 8.0)):
    runs = st.tuples(periods, st.sampled_from(sizes), teams, types, st.sampled_from([None, "eviction"]))
    rows = [(*period, *rest) for period, *rest in draw(st.lists(runs, min_size=1, max_size=8))]
    schema = {"start_ms": pl.Int64, "end_ms": pl.Int64, "gpus": pl.Float64}
    schema |= dict.fromkeys(("team", "gpu_type", "lost_to"), pl.String)
    policy = Policy(terms=draw(terms()), quotas=QUOTAS)
    return JobBooks(pl.DataFrame(rows, schema, orient="row"), True, policy, LAST_MS)


questions = st.fixed_dictionaries(
    {
        "by": st.lists(st.sampled_from(GROUPINGS), max_size=3, unique=True).map(" ".join),
        "overhead": st.sampled_from(["separate", "spread"]),
    }
)
splits = st.lists(moments, min_size=2, max_size=5, unique=True).map(sorted)


def ms(hours):
    return round((hours or 0) * HOUR_MS)


def amounts_of(report):
    """All that must add up over the parts of a period."""
    amounts = Counter({name: ms(hours) for name, hours in report.gpu_hours.items()})
    amounts.update({("total", currency): cost for currency, cost in report.total_cost.items()})
    for one in report.commitments:
        amounts.update({(one.name, bucket): ms(hours) for bucket, hours in one.gpu_hours.items()})
        amounts[one.name, "cost"] += one.cost or 0
    return amounts


def check_balance(report, terms, period):
    for currency, total in report.total_cost.items():
        charged = sum(row.cost for row in report.rows if row.currency == currency)
        assert charged + report.overhead_cost[currency] == total
        items = sum(item.cost for item in report.overhead_items if item.currency == currency)
        spread = sum(row.overhead_cost for row in report.rows if row.currency == currency)
        assert items == spread + report.overhead_cost[currency]
    hours = report.gpu_hours
    assert sum(ms(amount) for name, amount in hours.items() if name != "total") == ms(hours["total"])
    assert sum(ms(row.gpu_hours) for row in report.rows) == ms(hours["used"]) + ms(hours["standby"])
    assert {one.name: ms(one.gpu_hours["total"]) for one in report.commitments} == {
        one.name: one.gpu_ms(*period) for one in terms.contracts
    }
    lines = [*report.rows, *report.overhead_items, *report.commitments]
    figures = [*(value for line in lines for value in vars(line).values()), *hours.values()]
    figures += (value for one in report.commitments for value in one.gpu_hours.values())
    assert all(figure >= 0 for figure in figures if isinstance(figure, float | Decimal))


def split_reports(books, edges, asked):
    reports = []
    for period in [(edges[0], edges[-1]), *pairwise(edges)]:
        reports.append(report_of(books, period_ms=period, **asked))
        check_balance(reports[-1], books.cover.tariff.today, period)
    return reports


def check_parts(whole, parts):
    summed = Counter()
    for part in parts:
        summed.update(amounts_of(part))
    assert summed == amounts_of(whole)


@settings(deadline=None)
@given(pools(), splits, questions)
def test_a_pools_record(books, edges, asked):
    whole, *parts = split_reports(books, edges, asked)
    check_parts(whole, parts)
    for name in vars(whole.used).keys() - {"energy_kwh"}:
        assert sum(ms(getattr(part.used, name)) for part in parts) == ms(getattr(whole.used, name)), name
    assert ms(whole.used.own_gpu_hours) + ms(whole.used.borrowed_gpu_hours) == ms(whole.gpu_hours["used"])


@settings(deadline=None)
@given(job_files(), splits, questions)
def test_job_files(books, edges, asked):
    whole, *parts = split_reports(books, edges, asked)
    check_parts(whole, parts)


@settings(deadline=None, max_examples=40)
@given(job_files(sizes=(1 / 7, 3 / 7, 1.0)), splits, questions)
def test_job_files_with_mig_slices_balance(books, edges, asked):
    assert len(split_reports(books, edges, asked)) == len(edges)


@settings(deadline=None, max_examples=40)
@given(pools() | job_files())
def test_a_whole_commitment_costs_what_the_contract_says(books):
    report = report_of(books, period_ms=(FIRST_MS, LAST_MS))
    for info, contract in zip(report.commitments, books.cover.tariff.today.contracts, strict=True):
        hours = Fraction(contract.gpus * (contract.end_ms - contract.start_ms), HOUR_MS)
        price = contract.price_per_gpu_hour
        assert info.cost == (None if price is None else Decimal(round(Fraction(price) * hours * 100)) / 100)


@settings(deadline=None, max_examples=40)
@given(pools(), st.sampled_from(["separate", "spread"]))
def test_a_month_is_charged_the_same_alone_and_within_a_longer_report(books, overhead):
    alone = report_of(books, by="team month", month="2026-03", overhead=overhead)
    within = report_of(books, by="team month", overhead=overhead)
    assert alone.rows == [row for row in within.rows if row.month == "2026-03"]
