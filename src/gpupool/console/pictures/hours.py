"""Where a period's hours went: as one bar, and day by day against the commitment."""

import math
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from gpupool.domain.views.usage import UsageReport
from gpupool.reports.usage import parts as usage_parts
from gpupool.reports.usage import timeline
from gpupool.reports.wording import day_name, monies, roughly

_MOST_LABELS = 8


class Segment(NamedTuple):
    """It is drawn in percent of the whole."""

    look: str
    start: float
    length: float
    share: float


class Share(NamedTuple):
    look: str
    meaning: str
    gpu_hours: float
    cost: str
    """Empty where it is part of another line's, or unknown."""
    is_part: bool = False


class Column(NamedTuple):
    summary: str
    label: str
    segments: list[Segment]
    committed: float


class Timeline(NamedTuple):
    unit: str
    columns: list[Column]
    ticks: list[tuple[float, str]]
    is_committed: bool


def stacked(amounts: Mapping[str, float], whole: float) -> list[Segment]:
    segments, start = [], 0.0
    for look, amount in amounts.items():
        if amount > 0 and whole > 0:
            segments.append(Segment(look, round(start, 2), round(100 * amount / whole, 2), amount / whole))
            start += 100 * amount / whole
    return segments


def whole_bar(report: UsageReport) -> list[Segment]:
    found = list(shares(report, {}))
    amounts = {one.look: one.gpu_hours for one in found}
    if any(one.is_part for one in found):
        del amounts["used"]
    return stacked(amounts, report.gpu_hours.get("total", 0))


def shares(report: UsageReport, idle_cost: Mapping[str, Decimal]) -> Iterator[Share]:
    costs = _bucket_costs(report)
    for name, gpu_hours, meaning in usage_parts.buckets(report.gpu_hours):
        yield Share(name, meaning, gpu_hours or 0, monies(costs[name]) if costs[name] else "")
        if name == "used" and (activity := usage_parts.cuts(report)[0]).is_known:
            estimate = " and ".join(f"about {roughly(float(cost))} {one}" for one, cost in idle_cost.items())
            for part in (one for one in activity.parts if one.gpu_hours):
                yield Share(
                    part.name, part.meaning, part.gpu_hours or 0, estimate * (part.name == "idle"), True
                )


def _bucket_costs(report: UsageReport) -> dict[str, dict[str, Decimal]]:
    """The report prices the overhead's buckets, and standby and used hours are what is left of its sums."""
    items = {
        name: [(one.cost, one.currency) for one in report.overhead_items if one.name == name]
        for name in usage_parts.BUCKETS
    }

    def less(*names: str) -> list[tuple[Decimal | None, str | None]]:
        return [(cost and -cost, currency) for name in names for cost, currency in items[name]]

    unused = [(one.unused_cost, one.currency) for one in report.commitments if one.gpu_hours.get("total")]
    items["standby"] = [*unused, *less("free", "down", "unprovisioned")]
    paid = [(cost, currency) for currency, cost in report.contract_cost.items()]
    items["used"] = [*paid, *less(*items.keys() - {"used"})]
    return {name: usage_parts.by_currency(amounts) for name, amounts in items.items()}


def by_step(report: UsageReport, until: date | None = None) -> Timeline | None:
    """With `until`, the days that are still to come have their commitment, and no hours."""
    unit = timeline.suitable_unit(report)
    steps = {step.first_day: step for step in timeline.steps(report, unit)}
    committed = {day: step.committed_gpu_hours for day, step in steps.items()}
    day = report.end.date() if until else date.max
    while until and day < until:
        committed[day] = committed.get(day, 0) + _still_committed(report, day)
        day += timedelta(days=1)
    tallest = max([0, *committed.values(), *(step.gpu_hours.get("total", 0) for step in steps.values())])
    if not tallest:
        return None
    gap = _round_gap(tallest / 4)
    top = gap * math.ceil(tallest / gap)
    layers, every = timeline.layers(report, list(steps.values())), math.ceil(len(committed) / _MOST_LABELS)
    columns = []
    for number, day in enumerate(sorted(committed)):
        amounts = {name: steps[day].gpu_hours.get(name, 0) for name in layers} if day in steps else {}
        named = {**amounts, "committed": committed[day]}
        summary = (
            ", ".join(f"{roughly(hours)} {name}" for name, hours in named.items() if hours) or "no hours"
        )
        label = "" if number % every else f"{day:%b %Y}" if unit == "month" else f"{day.day} {day:%b}"
        height = round(100 * committed[day] / top, 2)
        columns.append(Column(f"{day_name(day)}: {summary}", label, stacked(amounts, top), height))
    ticks = [(round(100 * gap * n / top, 2), _short(gap * n)) for n in range(round(top / gap) + 1)]
    return Timeline(unit, columns, ticks, any(committed.values()))


def _still_committed(report: UsageReport, day: date) -> float:
    zone = ZoneInfo(report.timezone)
    start_s, end_s = (
        datetime.combine(one, time(), zone).timestamp() for one in (day, day + timedelta(days=1))
    )
    start_s = max(start_s, report.end.timestamp())
    return sum(
        one.gpus * max(0, min(end_s, one.end.timestamp()) - max(start_s, one.start.timestamp())) / 3600
        for one in report.commitments
    )


def _round_gap(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= least)


def _short(amount: float) -> str:
    return (
        f"{amount / 1e6:g}M" if amount >= 1e6 else f"{amount / 1e3:g}k" if amount >= 1e4 else roughly(amount)
    )
