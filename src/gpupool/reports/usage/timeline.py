"""A report's days, gathered into as many steps as a chart can show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from gpupool.domain.views.usage import UsageDay, UsageReport
from gpupool.reports.usage.parts import BUCKETS

_MOST_DAYS = 100
_MOST_WEEKS = 80


@dataclass(frozen=True, kw_only=True)
class Step:
    first_day: date
    next_day: date
    hours: float
    """On the clock, and within the report's period."""
    gpu_hours: dict[str, float]
    """`total` and each bucket; and `used` again as `busy`, `idle` and `unmeasured`."""
    committed_gpu_hours: float

    @property
    def has_no_readings(self) -> bool:
        """Then its busy and idle hours are unknown, not 0."""
        return bool(self.gpu_hours.get("used")) and not self.gpu_hours["busy"] + self.gpu_hours["idle"]


def suitable_unit(report: UsageReport) -> str:
    days = (report.end - report.start).days
    return "day" if days <= _MOST_DAYS else "week" if days <= 7 * _MOST_WEEKS else "month"


def steps(report: UsageReport, unit: str) -> list[Step]:
    gathered: dict[tuple[date, date], list[UsageDay]] = {}
    for day in report.days:
        gathered.setdefault(_bounds(day.day, unit), []).append(day)
    return [_step(report, *bounds, days) for bounds, days in sorted(gathered.items())]


def layers(report: UsageReport, shown: Sequence[Step]) -> list[str]:
    """The keys of `Step.gpu_hours` to stack, from the bottom. Each hour is in one of them."""
    used = ["used"] if report.used.busy_gpu_hours is None else ["busy", "idle", "unmeasured"]
    names = [*used, *(bucket for bucket in BUCKETS if bucket != "used")]
    return [name for name in names if any(step.gpu_hours.get(name) for step in shown)]


def _bounds(day: date, unit: str) -> tuple[date, date]:
    if unit == "month":
        return day.replace(day=1), (day.replace(day=28) + timedelta(days=4)).replace(day=1)
    first = day - timedelta(days=day.weekday()) if unit == "week" else day
    return first, first + timedelta(days=7 if unit == "week" else 1)


def _step(report: UsageReport, first_day: date, next_day: date, days: Sequence[UsageDay]) -> Step:
    zone = ZoneInfo(report.timezone)
    start_s = max(datetime.combine(first_day, time(), zone).timestamp(), report.start.timestamp())
    end_s = min(datetime.combine(next_day, time(), zone).timestamp(), report.end.timestamp())
    sums: Counter[str] = Counter()
    for day in days:
        busy, idle = day.busy_gpu_hours or 0, day.idle_gpu_hours or 0
        unmeasured = max(0, round(day.gpu_hours.get("used", 0) - busy - idle, 8))
        sums.update({**day.gpu_hours, "busy": busy, "idle": idle, "unmeasured": unmeasured})
    return Step(
        first_day=first_day,
        next_day=next_day,
        hours=max(0, end_s - start_s) / 3600,
        gpu_hours=dict(sums),
        committed_gpu_hours=sum(day.committed_gpu_hours for day in days),
    )
