"""Where the hours went, for a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from gpupool.domain.views.usage import OverheadItem, UsageReport, UsageRow
from gpupool.reports.commitments import commitments_in_brief
from gpupool.reports.tables import cell, table
from gpupool.reports.usage import parts as usage_parts
from gpupool.reports.usage.serving import serving_notes, serving_tables
from gpupool.reports.verification import verification_page
from gpupool.reports.wide_table import WideTable
from gpupool.reports.wording import UNKNOWN, HoursWriter, hours_writer, listed, money, period_name, share_of

__all__ = ["usage_page", "verification_page"]

# Shown where any row has some. The last is the first to give way on a narrow terminal.
_DETAILS = {"standby": "standby_gpu_hours", "idle": "idle_gpu_hours", "borrowed": "borrowed_gpu_hours"}


def usage_page(report: UsageReport) -> RenderableType:
    hours = hours_writer(report.gpu_hours.get("total", 0))
    parts = [_title(report, hours)]
    for section in _sections(report, hours):
        parts += ["", section]
    return Group(*parts)


def _title(report: UsageReport, hours: HoursWriter) -> RenderableType:
    period = f"{period_name(report.start, report.end)} ({report.timezone})"
    if report.gpu_hours:
        title = cell(f"{hours(report.gpu_hours['total'])} {usage_parts.hours_name(report)}, {period}")
    else:
        title = cell(f"GPU-hours {UNKNOWN}, {period}: {usage_parts.UNTRACKED}")
    title.stylize("bold")
    return Group(title, cell(f"Pools: {listed(report.pools)}")) if len(report.pools) > 1 else title


def _sections(report: UsageReport, hours: HoursWriter) -> Iterator[RenderableType]:
    if (buckets := usage_parts.buckets(report.gpu_hours)) and not usage_parts.knows_only_use(report):
        yield _parts(("bucket", "the gpus were"), buckets, report.gpu_hours["total"], hours)
    cuts = [part for cut in usage_parts.cuts(report) if cut.is_known for part in cut.parts]
    if (used := report.gpu_hours.get("used")) and cuts:
        yield _parts(("of the used", "meaning"), cuts, used, hours)
    if report.rows or report.overhead_items:
        yield _charges(report, hours)
    if report.overhead == "spread" and report.overhead_items:
        lines = [(item.name, *_item_figures(item, hours)) for item in report.overhead_items]
        yield WideTable(["overhead, spread"], ("gpu-hours", "cost"), lines)
    if report.commitments:
        yield commitments_in_brief(report)
    for one in serving_tables(report, hours, " + "):
        if one.rows:
            yield WideTable(*one, optional=("Errors", "Estimated", "GPU-hours/Mtok"))
    if notes := list(_notes(report)):
        yield Group(*notes)


def _parts(
    headings: tuple[str, str], parts: list[usage_parts.Part], whole: float, hours: HoursWriter
) -> RenderableType:
    rows = [
        (part.name, hours(part.gpu_hours), share_of(part.gpu_hours, whole), part.meaning) for part in parts
    ]
    return table((headings[0], "gpu-hours", "share", headings[1]), rows, {"gpu-hours", "share"})


def _charges(report: UsageReport, hours: HoursWriter) -> RenderableType:
    names = [key.replace("_", " ") for key in report.by] or ["charged to"]
    details = {name: key for name, key in _DETAILS.items() if any(getattr(row, key) for row in report.rows)}

    def line(row: UsageRow) -> list[str]:
        keys = [getattr(row, key) or "-" for key in report.by] or ["all"]
        amounts = (getattr(row, key) for key in details.values())
        figures = ["-" if amount is None and not row.used_gpu_hours else hours(amount) for amount in amounts]
        return [*keys, hours(row.gpu_hours), *figures, money(row.cost, row.currency)]

    def summary(label: str, gpu_hours: str, cost: str) -> list[str]:
        return [label, *[""] * (len(names) - 1), gpu_hours, *[""] * len(details), cost]

    lines = [line(row) for row in report.rows]
    lines += [
        summary(f"(overhead: {item.name})", *_item_figures(item, hours))
        for item in usage_parts.overhead_lines(report)
    ]
    total = hours(usage_parts.charged_gpu_hours(report) if report.gpu_hours else None)
    first, *others = [money(cost, currency) for currency, cost in sorted(report.total_cost.items())] or [
        UNKNOWN
    ]
    lines += [summary("(total)", total, first), *(summary("", "", cost) for cost in others)]
    figures = ["gpu-hours", *details, "cost"]
    if not report.total_cost:
        figures, lines = figures[:-1], [one[:-1] for one in lines]
    return WideTable(names, figures, lines, details)


def _item_figures(item: OverheadItem, hours: HoursWriter) -> tuple[str, str]:
    return "" if item.gpu_hours is None else hours(item.gpu_hours), money(item.cost, item.currency)


def _notes(report: UsageReport) -> Iterator[Text]:
    if any(one.used_share is not None and one.gpu_hours.get("unknown") for one in report.commitments):
        yield cell("A commitment's use and unused cost leave out its hours that were not observed.")
    if energy := usage_parts.energy(report):
        yield cell(f"Energy: {energy}.")
    if report.gpu_hours.get("total") and (unknowns := usage_parts.unknowns(report)):
        yield cell(f"Unknown: {', '.join(unknowns)}.")
    if closed := usage_parts.closed_note(report):
        yield cell(closed)
    yield from map(cell, serving_notes(report))
