"""The parts of a usage report that every output shows in the same way."""

from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from gpupool.domain.views.usage import OverheadItem, UsageReport
from gpupool.reports.wording import counted, listed, roughly

BUCKETS = {
    "used": "held by a run",
    "standby": "guaranteed, with no run",
    "free": "healthy and unclaimed",
    "down": "faulty, under test or being replaced",
    "unprovisioned": "committed, with no node behind it",
    "unknown": "not observed",
}
UNTRACKED = "the source does not track GPUs"
NOT_SPREAD = "not spread"


class Part(NamedTuple):
    name: str
    gpu_hours: float | None
    meaning: str


class Cut(NamedTuple):
    """One way to divide the used hours."""

    title: str
    parts: list[Part]

    @property
    def is_known(self) -> bool:
        return any(part.gpu_hours is not None for part in self.parts if part.name != "unmeasured")


def hours_name(report: UsageReport) -> str:
    return "virtual GPU-hours" if report.virtual else "GPU-hours"


def buckets(gpu_hours: dict[str, float]) -> list[Part]:
    """Those that hold any hours."""
    return [Part(name, gpu_hours[name], meaning) for name, meaning in BUCKETS.items() if gpu_hours.get(name)]


def knows_only_use(report: UsageReport) -> bool:
    """So it is with job files that no commitment stands against: 100% used would mean nothing."""
    return (
        "used" in report.gpu_hours and "free" not in report.gpu_hours and len(buckets(report.gpu_hours)) < 2
    )


def cuts(report: UsageReport) -> list[Cut]:
    used = report.used
    activity = [
        Part("busy", used.busy_gpu_hours, "measured at work"),
        Part("idle", used.idle_gpu_hours, "held, and measured doing nothing"),
        Part("unmeasured", used.unmeasured_gpu_hours, "held, with no reading"),
    ]
    standing = [
        Part("guaranteed", used.guaranteed_gpu_hours, "in a guarantee"),
        Part("own", used.own_gpu_hours, "within the team's quota"),
        Part("borrowed", used.borrowed_gpu_hours, "beyond the team's quota"),
    ]
    known = [part.gpu_hours for part in standing if part.gpu_hours is not None]
    if known and (rest := round(report.gpu_hours.get("used", 0) - sum(known), 6)) > 0:
        standing.append(Part("not recorded", rest, "whether within quota is unknown"))
    losses = [
        Part("lost to evictions", used.lost_to_evictions_gpu_hours, "unsaved when the run was evicted"),
        Part("lost to faults", used.lost_to_faults_gpu_hours, "unsaved when a node failed"),
    ]
    return [
        Cut("busy against idle", activity),
        Cut("own against borrowed", standing),
        Cut("lost work", losses),
    ]


def energy(report: UsageReport) -> str | None:
    if report.energy_kwh is None:
        return None
    held = report.used.energy_kwh
    by_runs = "" if held is None else f", {roughly(held)} of them in runs"
    return f"{roughly(report.energy_kwh)} kWh as far as measured{by_runs}"


def unknowns(report: UsageReport) -> list[str]:
    """What the report has no figure at all for."""
    missing = ["unused hours"] if knows_only_use(report) else []
    if report.gpu_hours.get("used"):
        missing += [cut.title for cut in cuts(report) if not cut.is_known]
    return missing + ["energy"] * (report.energy_kwh is None) + ["cost"] * (not report.total_cost)


def overhead_lines(report: UsageReport) -> list[OverheadItem]:
    """What must follow the rows for the costs to add up to the total."""
    if report.overhead != "spread":
        return report.overhead_items
    return [
        OverheadItem(name=NOT_SPREAD, gpu_hours=None, cost=cost, currency=currency)
        for currency, cost in report.overhead_cost.items()
        if cost
    ]


def charged_gpu_hours(report: UsageReport) -> float:
    """The sum of the rows and of the overhead lines."""
    of_overhead = sum(item.gpu_hours or 0 for item in overhead_lines(report))
    return sum(row.gpu_hours for row in report.rows) + of_overhead


def by_currency(amounts: Iterable[tuple[Decimal | None, str | None]]) -> dict[str, Decimal]:
    """Sums those that are known."""
    sums: dict[str, Decimal] = {}
    for amount, currency in amounts:
        if amount is not None and currency is not None:
            sums[currency] = sums.get(currency, Decimal(0)) + amount
    return sums


def closed_note(report: UsageReport) -> str | None:
    months = report.closed_months
    if not months:
        return None
    which = (
        listed(months)
        if len(months) <= 12
        else f"{counted(len(months), 'month')}, {months[0]} to {months[-1]}"
    )
    return f"Closed: {which}. Later edits to prices or teams do not change a closed month."
