"""The usage report's tables, as the text of each cell."""

from collections.abc import Sequence

from gpupool.domain.views.usage import OverheadItem, UsageReport, UsageRow
from gpupool.reports.text_table import TextTable
from gpupool.reports.usage import parts as usage_parts
from gpupool.reports.usage.charts import step_name
from gpupool.reports.usage.timeline import Step, layers
from gpupool.reports.wording import UNKNOWN, HoursWriter, heading, money, share_of

_DETAILS = {
    "Standby": "standby_gpu_hours",
    "Busy": "busy_gpu_hours",
    "Idle": "idle_gpu_hours",
    "Borrowed": "borrowed_gpu_hours",
}


def unnamed(key: str) -> str:
    return f"(no {key.replace('_', ' ')})"


def charges_table(report: UsageReport, hours: HoursWriter, most_rows: int, detailed: bool) -> TextTable:
    """Rows past `most_rows` are summed into one line, so the columns still add up to the total."""
    names = [heading(key) for key in report.by] or ["Charged to"]
    details = {
        title: key
        for title, key in _DETAILS.items()
        if detailed and any(getattr(row, key) for row in report.rows)
    }
    is_priced = bool(report.total_cost)

    def line(labels: Sequence[str], gpu_hours: str, more: Sequence[str], costs: Sequence[str]) -> list[str]:
        padding = [""] * (len(names) - len(labels))
        cost = ["\n".join(costs) or UNKNOWN] if is_priced else []
        return [*labels, *padding, gpu_hours, *(more or [""] * len(details)), *cost]

    def charge(row: UsageRow) -> list[str]:
        labels = [getattr(row, key) or unnamed(key) for key in report.by] or ["all"]
        amounts = (getattr(row, key) for key in details.values())
        more = ["" if amount is None and not row.used_gpu_hours else hours(amount) for amount in amounts]
        return line(labels, hours(row.gpu_hours), more, [money(row.cost, row.currency)])

    def summed(label: str, parts: Sequence[UsageRow | OverheadItem]) -> list[str]:
        amounts = [part.gpu_hours for part in parts if part.gpu_hours is not None]
        costs = usage_parts.by_currency((part.cost, part.currency) for part in parts)
        written = [money(cost, currency) for currency, cost in sorted(costs.items())]
        return line([label], hours(sum(amounts)) if amounts else "", [], written)

    shown, rest = _largest(report.rows, most_rows)
    items = usage_parts.overhead_lines(report)
    if detailed:
        overhead = [summed(f"Overhead: {item.name}", [item]) for item in items]
    else:
        overhead = [summed("Overhead", items)] if items else []
    total_hours = hours(usage_parts.charged_gpu_hours(report) if report.gpu_hours else None)
    total_costs = [money(cost, currency) for currency, cost in sorted(report.total_cost.items())]
    note = f"These are the {len(shown):,} largest of {len(report.rows):,} rows. CSV and xlsx have them all."
    return TextTable(
        names=names,
        figures=["GPU-hours", *details, *["Cost"] * is_priced],
        rows=[*map(charge, shown), *([summed(f"{len(rest):,} more rows", rest)] if rest else [])],
        overhead=overhead,
        total=line(["Total"], total_hours, [], total_costs),
        note=note if rest and detailed else "",
    )


def spread_table(report: UsageReport, hours: HoursWriter) -> TextTable:
    rows = [
        [item.name, "" if item.gpu_hours is None else hours(item.gpu_hours), money(item.cost, item.currency)]
        for item in report.overhead_items
    ]
    return TextTable(names=["Overhead"], figures=["GPU-hours", "Cost"], rows=rows)


def cut_table(cut: usage_parts.Cut, used_gpu_hours: float, hours: HoursWriter) -> TextTable:
    rows = [
        [part.name, hours(part.gpu_hours), share_of(part.gpu_hours, used_gpu_hours)] for part in cut.parts
    ]
    return TextTable(names=[cut.title.capitalize()], figures=["GPU-hours", "Of used"], rows=rows)


def timeline_table(report: UsageReport, steps: Sequence[Step], unit: str, hours: HoursWriter) -> TextTable:
    stacked, is_committed = layers(report, steps), any(step.committed_gpu_hours for step in steps)
    rows = []
    for step in steps:
        amounts: dict[str, float | None] = {name: step.gpu_hours.get(name, 0) for name in stacked}
        if step.has_no_readings:
            amounts |= {name: None for name in ("busy", "idle") if name in amounts}
        committed = [hours(step.committed_gpu_hours)] * is_committed
        rows.append([step_name(step, unit), *map(hours, amounts.values()), *committed])
    figures = [name.capitalize() for name in stacked] + ["Committed"] * is_committed
    return TextTable(names=[unit.capitalize()], figures=figures, rows=rows)


def _largest(rows: Sequence[UsageRow], most: int) -> tuple[list[UsageRow], list[UsageRow]]:
    """Those that are shown keep their order, which may be by date."""
    if len(rows) <= most + 1:
        return list(rows), []
    ranked = sorted(range(len(rows)), key=lambda index: -rows[index].gpu_hours)
    return [rows[index] for index in sorted(ranked[:most])], [rows[index] for index in ranked[most:]]
