"""The usage report as a workbook."""

import io
from collections.abc import Iterator
from datetime import date
from tempfile import TemporaryDirectory
from typing import Any

import xlsxwriter

from gpupool.domain.errors import PoolError
from gpupool.domain.views.usage import CommitmentInfo, UsageReport
from gpupool.reports.commitment_terms import NOT_STATED, is_outside_period, yes_or_no
from gpupool.reports.sheets import Cell, Column, Sheets
from gpupool.reports.usage.breakdowns import Regroup, breakdowns, idle_cost
from gpupool.reports.usage.charge_table import FIGURES, charge_lines
from gpupool.reports.usage.notes import cautions, glossary, notes
from gpupool.reports.usage.parts import BUCKETS
from gpupool.reports.usage.serving_sheets import write_serving
from gpupool.reports.usage.summary_sheet import add_chart, write_summary
from gpupool.reports.usage.timeline import Step, layers, steps
from gpupool.reports.wording import heading

# Past this, rows go through temporary files instead of memory. The price is a chart with no preview.
_MOST_ROWS_IN_MEMORY = 20_000
_FIGURE_STYLES = {"cost": "money", "overhead_cost": "money", "currency": "text"}
_KEY_STYLES = {"day": "day", "month": "month"}
_COMMITMENT_COLUMNS = (
    *map(Column, ("Commitment", "Pool", "State", "GPU type")),
    Column("GPUs", "count"),
    Column("Price per GPU-hour", "price"),
    Column("Currency"),
    Column("Cost", "money"),
    Column("Used share", "share"),
    Column("Unused GPU-hours", "amount"),
    Column("Unused cost", "money"),
    *map(Column, ("Starts", "Notice by", "Ends")),
    Column("Days to notice", "count"),
    Column("Days to renewal", "count"),
    *map(Column, ("Provider", "Region", "Exchangeable", "Resizable", "At the end")),
    *(Column(f"{bucket.capitalize()} GPU-hours", "amount") for bucket in ("total", *BUCKETS)),
)


def usage_xlsx(report: UsageReport, regroup: Regroup) -> bytes:
    views, idle = breakdowns(report, regroup), idle_cost(report, regroup)
    is_large = len(report.rows) > _MOST_ROWS_IN_MEMORY
    content = io.BytesIO()
    try:
        with TemporaryDirectory(prefix="gpupool-") as scratch:
            options = {"constant_memory": is_large, "in_memory": not is_large, "use_zip64": is_large}
            sheets = Sheets(xlsxwriter.Workbook(content, {**options, "tmpdir": scratch}))
            summary = sheets.workbook.add_worksheet("Summary")
            below = write_summary(sheets, summary, report, idle)
            _charges(sheets, "Charges", report)
            for key, view in views.items():
                if view is not report:
                    _charges(sheets, f"By {heading(key).lower()}", view)
            write_serving(sheets, report)
            sheets.table(
                "Commitments", _COMMITMENT_COLUMNS, (_commitment(one, report) for one in report.commitments)
            )
            _days(sheets, report, summary, below)
            _notes(sheets, report)
            sheets.workbook.close()
    except (OSError, xlsxwriter.exceptions.FileCreateError) as error:
        raise PoolError(f"cannot build the workbook: {error}. Set TMPDIR to a folder with room") from None
    return content.getvalue()


def _charges(sheets: Sheets, name: str, report: UsageReport) -> None:
    columns = [
        *(Column(heading(key), _KEY_STYLES.get(key, "text")) for key in report.by),
        Column("Kind"),
        Column("Overhead item"),
        *(Column(title, _FIGURE_STYLES.get(key, "amount")) for key, title in FIGURES.items()),
    ]

    def lines() -> Iterator[list[Cell]]:
        for line in charge_lines(report):
            cells: list[Cell] = list(line)
            for index, key in enumerate(report.by):
                if key in _KEY_STYLES and line[index]:
                    cells[index] = date.fromisoformat(f"{line[index]}-01"[:10])
            yield cells

    sheets.table(name, columns, lines())


def _commitment(one: CommitmentInfo, report: UsageReport) -> list[Cell]:
    use: list[Cell] = [one.used_share, one.unused_gpu_hours, one.unused_cost]
    if one.used_share is None:
        use = ["" if is_outside_period(one, report) else None] * 3
    return [
        *(one.name, one.pool or "", one.state, one.gpu_type or "any", one.gpus),
        *(one.price_per_gpu_hour, one.currency, one.cost, *use),
        *(one.start, one.notice_by or NOT_STATED, one.end),
        *("" if one.days_to_notice is None else one.days_to_notice, one.days_to_renewal),
        *(one.provider or NOT_STATED, one.region or NOT_STATED),
        *(yes_or_no(one.exchangeable), yes_or_no(one.resizable), one.at_end or NOT_STATED),
        *(one.gpu_hours.get(bucket) for bucket in ("total", *BUCKETS)),
    ]


def _days(sheets: Sheets, report: UsageReport, summary: Any, chart_row: int) -> None:
    days = steps(report, "day") if report.gpu_hours else []
    keys = ["total", *BUCKETS, "busy", "idle", "unmeasured"]
    names = ["day", *["committed"] * bool(report.commitments), *keys]

    def line(day: Step) -> list[Cell]:
        hours: dict[str, Cell] = {**day.gpu_hours, "day": day.first_day, "committed": day.committed_gpu_hours}
        if day.has_no_readings:
            hours |= {"busy": None, "idle": None}
        return [hours.get(name) for name in names]

    columns = [Column("Day"), *(Column(f"{name.capitalize()} GPU-hours", "amount") for name in names[1:])]
    sheets.table("Days", columns, map(line, days))
    if stacked := layers(report, days):
        add_chart(sheets, summary, chart_row, report, names, stacked, len(days))


def _notes(sheets: Sheets, report: UsageReport) -> None:
    sheet = sheets.workbook.add_worksheet("Notes")
    sheet.set_column(0, 0, 20)
    sheet.set_column(1, 1, 110)
    sheet.freeze_panes(1, 0)
    sheet.fit_to_pages(1, 0)
    lines = [
        *(("Warning", caution) for caution in cautions(report)),
        *(("Note", note) for note in notes(report)),
        *glossary(report).items(),
    ]
    sheets.block(sheet, 0, (Column("About", "label"), Column("What to know", "wrapped")), lines)
