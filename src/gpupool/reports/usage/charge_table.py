"""The rows and the overhead as one table of values, for CSV and xlsx."""

from collections.abc import Iterator
from decimal import Decimal

from gpupool.domain.views.usage import UsageReport
from gpupool.reports.usage.parts import overhead_lines

FIGURES = {
    "gpu_hours": "GPU-hours",
    "cost": "Cost",
    "currency": "Currency",
    "overhead_cost": "Overhead in cost",
    "used_gpu_hours": "Used GPU-hours",
    "standby_gpu_hours": "Standby GPU-hours",
    "busy_gpu_hours": "Busy GPU-hours",
    "idle_gpu_hours": "Idle GPU-hours",
    "unmeasured_gpu_hours": "Unmeasured GPU-hours",
    "guaranteed_gpu_hours": "Guaranteed GPU-hours",
    "own_gpu_hours": "Own GPU-hours",
    "borrowed_gpu_hours": "Borrowed GPU-hours",
    "lost_to_evictions_gpu_hours": "GPU-hours lost to evictions",
    "lost_to_faults_gpu_hours": "GPU-hours lost to faults",
    "energy_kwh": "Energy (kWh)",
}

Value = str | float | Decimal | None


def charge_lines(report: UsageReport) -> Iterator[list[Value]]:
    """The `by` keys, the kind, the overhead item, then `FIGURES`. None is unknown, and "" does not apply."""
    for row in report.rows:
        figures = {key: getattr(row, key) for key in FIGURES}
        figures["currency"] = row.currency or ""
        if row.overhead_cost is None and report.overhead != "spread":
            figures["overhead_cost"] = ""
        yield [*(getattr(row, key) or "" for key in report.by), "charge", "", *figures.values()]
    for item in overhead_lines(report):
        known = {
            "gpu_hours": "" if item.gpu_hours is None else item.gpu_hours,
            "cost": item.cost,
            "currency": item.currency or "",
            "overhead_cost": item.cost,
        }
        yield [*[""] * len(report.by), "overhead", item.name, *(known.get(key, "") for key in FIGURES)]
