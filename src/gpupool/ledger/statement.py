"""Draws up the usage report of one or more pools' books."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import groupby
from zoneinfo import ZoneInfo

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import parse_zone, to_datetime
from gpupool.domain.names import UNCOMMITTED
from gpupool.domain.units import DAY_MS
from gpupool.domain.views.usage import CommitmentInfo, EndpointRow, KeyRow, UsageDay, UsageReport
from gpupool.ledger import figures
from gpupool.ledger.books import Books, Cover
from gpupool.ledger.hours.lines import Bucket, Line
from gpupool.ledger.hours.sheet import Amounts, total_of
from gpupool.ledger.money import serving
from gpupool.ledger.money.charges import Bill, Keys, Use
from gpupool.ledger.money.terms import Tariff, Terms
from gpupool.ledger.periods import Period, day_of, days
from gpupool.ledger.question import Question

MAX_DAYS = 3660
"""Of a report that goes day by day."""


def draw_up(shelf: Sequence[Books], question: Question, now_ms: int) -> UsageReport:
    covers = [books.cover for books in shelf]
    calendar = covers[0].tariff
    zone = parse_zone(question.timezone or calendar.today.timezone)
    if zone.key != calendar.today.timezone:
        calendar = Tariff(Terms(zone.key))
    recorded = Period(
        min(one.recorded.start_ms for one in covers), max(one.recorded.end_ms for one in covers)
    )
    start_ms, asked_end_ms = question.period(recorded, calendar)
    end_ms = max(start_ms, min(asked_end_ms, max(one.limit_ms for one in covers)))
    if (question.daily or "day" in question.by) and end_ms - start_ms > MAX_DAYS * DAY_MS:
        raise InvalidInput(
            f"a report by day covers at most {MAX_DAYS:,} days. Choose a shorter period", ("from",)
        )
    bill = Bill()
    commitments: list[CommitmentInfo] = []
    warnings: list[str] = []
    endpoints: list[EndpointRow] = []
    keys: list[KeyRow] = []
    periods = [_part_for(one, Period(start_ms, end_ms), question) for one in covers]
    for books, period in zip(shelf, periods, strict=True):
        uses, endpoint_bill = _charge(books, period, question, calendar, bill)
        served = books.served(period)
        endpoints += endpoint_bill.rows(books.cover.pools[0], served)
        keys += serving.key_rows(books.cover.pools[0], served, books.cover.key_names)
        commitments += figures.commitments(books.cover, uses, zone, now_ms)
        own = [*_warnings_of(books, period, Period(start_ms, asked_end_ms), question, zone), *_edits(uses)]
        warnings += own if len(shelf) == 1 else [f"{books.cover.pools[0]}: {one}" for one in own]
    known = figures.Known(all(one.knows_losses for one in covers), all(one.knows_blocks for one in covers))
    used = total_of(amounts for charge in bill.charges.values() for amounts in charge.used)
    buckets: Counter[Bucket] = Counter()
    for (bucket, _), gpu_ms in bill.gpu_ms.items():
        buckets[bucket] += gpu_ms
    closed = (one for cover in covers for one in cover.tariff.closed)
    return UsageReport(
        start=to_datetime(start_ms, zone),
        end=to_datetime(end_ms, zone),
        timezone=zone.key,
        pools=list(dict.fromkeys(name for one in covers for name in one.pools)),
        by=list(question.by),
        overhead=question.overhead,
        gpu_hours=figures.bucket_hours(buckets) if any(one.tracks_gpus for one in covers) else {},
        used=figures.used_hours(used, known),
        energy_kwh=figures.energy_kwh(used.plus(bill.unheld)),
        rows=figures.rows(bill, question, known),
        overhead_items=figures.overhead_items(bill),
        overhead_cost=figures.money({one: bill.overhead_cents[one] for one in bill.total_cents}),
        contract_cost=figures.money(bill.contract_cents),
        total_cost=figures.money(bill.total_cents),
        commitments=commitments,
        days=_days(shelf, periods, zone) if question.daily else [],
        closed_months=sorted(
            {one.month for one in closed if start_ms < one.end_ms and one.start_ms < end_ms}
        ),
        virtual=any(one.is_virtual for one in covers),
        warnings=[*warnings, *_warnings_about(bill, buckets, question)],
        endpoints=serving.dearest_first(endpoints),
        keys=serving.busiest_first(keys),
    )


def _part_for(cover: Cover, period: Period, question: Question) -> Period:
    """With no start asked for, each pool begins with its own record."""
    is_asked = question.start is not None or question.month is not None
    start_ms = period.start_ms if is_asked else min(cover.recorded.start_ms, period.end_ms)
    return Period(start_ms, max(start_ms, min(period.end_ms, cover.limit_ms)))


def _charge(
    books: Books, period: Period, question: Question, calendar: Tariff, bill: Bill
) -> tuple[dict[tuple[str, str], Use], serving.EndpointBill]:
    tariff, uses = books.cover.tariff, defaultdict[tuple[str, str], Use](Use)
    zone, months = calendar.today.zone, calendar.months(*period)
    opened_ms = tariff.opened_ms(books.cover.recorded.start_ms)
    steps = [*months.values(), *(days(*period, zone) if "day" in question.by else ())]
    periods = tariff.cut(*period, [*steps, Period(opened_ms, opened_ms)])
    wanted = {"team" if key == "cost_center" else key for key in question.by}
    sheets = zip(periods, books.sheets(periods, wanted), strict=True)
    names, ends_ms = list(months), [month.end_ms for month in months.values()]
    endpoint_bill = serving.EndpointBill()
    for month, within in groupby(sheets, lambda one: names[bisect_right(ends_ms, one[0].start_ms)]):
        parts = []
        for part, sheet in within:
            terms = tariff.at(part.start_ms)
            terms = terms if part.start_ms >= opened_ms else replace(terms, costs=())
            keys = _keys_for(question.by, books.cover.pools[0], terms, day_of(part.start_ms, zone), month)
            parts.append((part, terms, sheet, keys))
        spread = bill.add_month(parts, uses, spreads=question.overhead == "spread")
        endpoint_bill.add_month(((terms, sheet) for _, terms, sheet, _ in parts), spread)
    return uses, endpoint_bill


def _keys_for(by: Sequence[str], pool: str, terms: Terms, day: date, month: str) -> Callable[[Line], Keys]:
    derived: dict[str, Callable[[Line], str | None]] = {
        "pool": lambda line: line.pool or pool,
        "cost_center": lambda line: terms.cost_centers.get(line.team or ""),
        "day": lambda _: day.isoformat(),
        "month": lambda _: month,
    }
    return lambda line: tuple(derived[key](line) if key in derived else getattr(line, key) for key in by)


def _days(shelf: Sequence[Books], periods: Sequence[Period], zone: ZoneInfo) -> list[UsageDay]:
    buckets: defaultdict[date, Counter[Bucket]] = defaultdict(Counter)
    committed_ms: Counter[date] = Counter()
    used: defaultdict[date, list[Amounts]] = defaultdict(list)
    for books, period in zip(shelf, periods, strict=True):
        parts = books.cover.tariff.cut(*period, list(days(*period, zone)))
        for part, sheet in zip(parts, books.sheets(parts, ()), strict=True):
            day = day_of(part.start_ms, zone)
            used[day] += (amounts for line, amounts in sheet.items() if line.bucket is Bucket.USED)
            for line, amounts in sheet.items():
                buckets[day][line.bucket] += amounts.gpu_ms
                committed_ms[day] += amounts.gpu_ms if line.commitment != UNCOMMITTED else 0
    return [
        figures.usage_day(day, buckets[day], committed_ms[day], total_of(used[day])) for day in sorted(used)
    ]


def _warnings_of(
    books: Books, period: Period, asked: Period, question: Question, zone: ZoneInfo
) -> list[str]:
    cover, own_zone = books.cover, books.cover.tariff.today.timezone
    warnings = {
        "these are virtual GPUs": cover.is_virtual,
        cover.limit_warning: asked.end_ms > cover.limit_ms,
        f"it is reported from {day_of(period.start_ms, zone)}, when its record begins": period.start_ms
        > asked.start_ms + DAY_MS,
        f"its days and months are counted in {zone.key}, not in its own {own_zone}": own_zone != zone.key
        and question.timezone is None,
    }
    return [*(warning for warning, applies in warnings.items() if applies), *books.warnings(period)]


def _edits(uses: Mapping[tuple[str, str], Use]) -> Iterator[str]:
    for (name, _), use in uses.items():
        if len({(one.gpus, one.price_per_gpu_hour) for one in use.versions}) > 1:
            yield f"the size or price of {name} changed within the period, and its last are shown"


def _warnings_about(bill: Bill, buckets: Counter[Bucket], question: Question) -> Iterator[str]:
    if buckets[Bucket.UNKNOWN]:
        yield "some hours were not observed, and count as unknown"
    if buckets and not bill.contract_cents:
        yield "cost is unknown: no commitment with a price covers these GPUs"
    elif any(currency is None for _, currency in bill.gpu_ms):
        yield "cost leaves out hours that no commitment with a price covers"
    if question.overhead == "spread" and any(bill.overhead_cents.values()):
        yield "a month in which nobody was charged for any hour keeps its overhead separate"
