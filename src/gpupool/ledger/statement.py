"""Draws up the usage report of one or more pools' books."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from itertools import groupby
from zoneinfo import ZoneInfo

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import parse_zone, to_datetime
from gpupool.domain.units import DAY_MS
from gpupool.domain.usage_views import CommitmentInfo, UsageDay, UsageReport
from gpupool.ledger import figures
from gpupool.ledger.books import Books
from gpupool.ledger.charges import Bill, Keys, Use
from gpupool.ledger.lines import Bucket, Line
from gpupool.ledger.periods import Period, day_of, days, month_of, months
from gpupool.ledger.question import Question
from gpupool.ledger.sheet import Amounts, total_of
from gpupool.ledger.terms import Terms

MAX_DAYS = 3660
"""Of a report that goes day by day."""


def draw_up(shelf: Sequence[Books], question: Question, now_ms: int) -> UsageReport:
    covers = [books.cover for books in shelf]
    zone = parse_zone(question.timezone or covers[0].tariff.today.timezone)
    recorded = Period(
        min(one.recorded.start_ms for one in covers), max(one.recorded.end_ms for one in covers)
    )
    start_ms, asked_end_ms = question.period(recorded, zone)
    end_ms = max(start_ms, min(asked_end_ms, max(one.limit_ms for one in covers)))
    if (question.daily or "day" in question.by) and end_ms - start_ms > MAX_DAYS * DAY_MS:
        raise InvalidInput(f"a report by day covers at most {MAX_DAYS:,} days. Give --from and --to")
    bill = Bill()
    commitments: list[CommitmentInfo] = []
    warnings: list[str] = []
    periods = [Period(start_ms, max(start_ms, min(end_ms, one.limit_ms))) for one in covers]
    for books, period in zip(shelf, periods, strict=True):
        uses = _charge(books, period, question, zone, bill)
        commitments += figures.commitments(books.cover, uses, zone, now_ms)
        own = _warnings_of(books, period, asked_end_ms, question, zone)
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
    )


def _charge(
    books: Books, period: Period, question: Question, zone: ZoneInfo, bill: Bill
) -> dict[tuple[str, str], Use]:
    tariff, uses = books.cover.tariff, defaultdict[tuple[str, str], Use](Use)
    periods = tariff.cut(*period, list((days if "day" in question.by else months)(*period, zone)))
    wanted = {"team" if key == "cost_center" else key for key in question.by}
    parts = (
        (part, terms, sheet, _keys_for(question.by, books.cover.pools[0], terms, day_of(part.start_ms, zone)))
        for part, sheet in zip(periods, books.sheets(periods, wanted), strict=True)
        for terms in [tariff.at(part.start_ms)]
    )
    for _, month in groupby(parts, lambda part: month_of(part[0].start_ms, zone)):
        bill.add_month(month, uses, spreads=question.overhead == "spread")
    return uses


def _keys_for(by: Sequence[str], pool: str, terms: Terms, day: date) -> Callable[[Line], Keys]:
    derived: dict[str, Callable[[Line], str | None]] = {
        "pool": lambda line: line.pool or pool,
        "cost_center": lambda line: terms.cost_centers.get(line.team or ""),
        "day": lambda _: day.isoformat(),
        "month": lambda _: day.isoformat()[:7],
    }
    return lambda line: tuple(derived[key](line) if key in derived else getattr(line, key) for key in by)


def _days(shelf: Sequence[Books], periods: Sequence[Period], zone: ZoneInfo) -> list[UsageDay]:
    buckets: defaultdict[date, Counter[Bucket]] = defaultdict(Counter)
    used: defaultdict[date, list[Amounts]] = defaultdict(list)
    for books, period in zip(shelf, periods, strict=True):
        parts = books.cover.tariff.cut(*period, list(days(*period, zone)))
        for part, sheet in zip(parts, books.sheets(parts, ()), strict=True):
            day = day_of(part.start_ms, zone)
            used[day] += (amounts for line, amounts in sheet.items() if line.bucket is Bucket.USED)
            for line, amounts in sheet.items():
                buckets[day][line.bucket] += amounts.gpu_ms
    return [figures.usage_day(day, buckets[day], total_of(used[day])) for day in sorted(used)]


def _warnings_of(
    books: Books, period: Period, asked_end_ms: int, question: Question, zone: ZoneInfo
) -> list[str]:
    cover, own_zone = books.cover, books.cover.tariff.today.timezone
    warnings = {
        "these are virtual GPUs": cover.is_virtual,
        cover.limit_warning: asked_end_ms > cover.limit_ms,
        f"its days and months are counted in {zone.key}, not in its own {own_zone}": own_zone != zone.key
        and question.timezone is None,
    }
    return [*(warning for warning, applies in warnings.items() if applies), *books.warnings(period)]


def _warnings_about(bill: Bill, buckets: Counter[Bucket], question: Question) -> Iterator[str]:
    if buckets[Bucket.UNKNOWN]:
        yield "some hours were not observed, and count as unknown"
    if buckets and not bill.contract_cents:
        yield "cost is unknown: no commitment with a price covers these GPUs"
    elif any(currency is None for _, currency in bill.gpu_ms):
        yield "cost leaves out hours that no commitment with a price covers"
    if question.overhead == "spread" and any(bill.overhead_cents.values()):
        yield "a month in which nobody was charged for any hour keeps its overhead separate"
