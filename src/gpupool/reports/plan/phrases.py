"""How a plan's sizes, waits and names are written."""

import math
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from gpupool.domain.names import UNTYPED
from gpupool.domain.views.plans import PlanReport
from gpupool.reports.wording import UNKNOWN, counted, day_name, listed, roughly

_MOST_NAMES = 5
_UNITS = (("s", 1, 59.5), ("min", 60, 60), ("h", 3600, 48), ("days", 86_400, math.inf))


def size(amount: float) -> str:
    """GPUs. Only a small number of them needs a decimal."""
    if 0 < amount < 0.05:
        return "<0.1"
    return f"{amount:z,.{1 if abs(amount) < 10 else 0}f}".removesuffix(".0")


def gpus(report: PlanReport, number: int, gpu_type: str = UNTYPED) -> str:
    is_said_already = report.virtual and gpu_type == "virtual"
    kind = "" if gpu_type == UNTYPED or is_said_already else f"{gpu_type} "
    return counted(number, f"{'virtual ' * report.virtual}{kind}GPU")


def gpus_heading(report: PlanReport, unit: str = "GPUs") -> str:
    return f"{'Virtual ' * report.virtual}{unit}"


def type_name(gpu_type: str) -> str:
    return "GPUs of no stated type" if gpu_type == UNTYPED else gpu_type


def whole_hours(amount: float | None) -> str:
    return UNKNOWN if amount is None else roughly(amount)


def wait(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if math.isinf(seconds):
        return "never runs"
    unit, amount = next((unit, seconds / each) for unit, each, most in _UNITS if seconds / each < most)
    return f"{amount:,.{0 if unit == 's' else 1}f}".removesuffix(".0") + f" {unit}"


def whole_money(amount: Decimal, currency: str) -> str:
    """Cents would lend a year's estimate a precision that it does not have."""
    return f"{amount:,.0f} {currency}"


def stated_percent(percent: float) -> str:
    """One that was chosen rather than measured, with all its digits: 99.99 is not 100."""
    return f"{percent:.8g}%"


def some(names: Sequence[str]) -> str:
    if len(names) <= _MOST_NAMES + 1:
        return listed(names)
    return listed([*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES:,} others"])


def length(days: float) -> str:
    units = (days, "day"), (days * 24, "hour"), (days * 1440, "minute")
    amount, unit = next((one for one in units if one[0] >= 1), (round(days * 86_400), "second"))
    return f"{roughly(amount)} {unit}{'' if roughly(amount) == '1' else 's'}"


def history(report: PlanReport) -> str:
    span = f"{length(report.days)} of history"
    if report.start and report.end:
        last = max(report.start, report.end - timedelta(milliseconds=1))
        span += f", {' to '.join(dict.fromkeys(map(day_name, (report.start, last))))}"
    if report.growth != 1:
        span += f", with demand at {report.growth:g} times what was recorded"
    return span


def target(report: PlanReport) -> str:
    if report.max_wait_seconds is None:
        return "95% of each team's jobs wait no longer than they do today"
    return f"95% of each team's jobs wait at most {wait(report.max_wait_seconds)}"
