"""The first sheet of the usage workbook."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from gpupool.domain.views.usage import UsageReport
from gpupool.reports.palette import COLOURS
from gpupool.reports.sheets import Cell, Column, Sheets
from gpupool.reports.usage import parts as usage_parts
from gpupool.reports.usage.headlines import headlines
from gpupool.reports.usage.notes import cautions
from gpupool.reports.wording import UNKNOWN, counted, listed

_COST_COLUMNS = (Column("Cost"), Column("Amount", "money"), Column("Currency"))


def write_summary(sheets: Sheets, sheet: Any, report: UsageReport, idle_cost: Mapping[str, Decimal]) -> int:
    """Returns the first free row."""
    for column, width in enumerate((24, 22, 12, 40)):
        sheet.set_column(column, column, width)
    sheet.hide_gridlines(2)
    sheet.fit_to_pages(1, 0)
    sheets.put(sheet, 0, 0, "Virtual GPU usage" if report.virtual else "GPU usage", "title")
    about: list[tuple[str, Cell]] = [
        ("Pools", listed(report.pools)),
        ("From", report.start),
        ("Until, not including", report.end),
        ("Time zone", report.timezone),
    ]
    if warnings := cautions(report):
        about.append(
            ("Before you rely on it", f"see the {counted(len(warnings), 'warning')} on the Notes sheet")
        )
    for row, (label, value) in enumerate(about, 1):
        sheets.put(sheet, row, 0, label, "label")
        sheets.put(sheet, row, 1, value)
    row = len(about) + 2
    for headline in headlines(report, idle_cost):
        sheets.put(sheet, row, 0, headline.title, "label")
        sheets.put(sheet, row, 1, listed(headline.figures) or UNKNOWN, "label")
        sheets.paragraph(sheet, row + 1, range(1, 4), headline.sentence)
        row += 2
    row = sheets.block(sheet, row + 1, _COST_COLUMNS, _costs(report))
    return _hours(sheets, sheet, row + 1, report)


def add_chart(
    sheets: Sheets,
    sheet: Any,
    row: int,
    report: UsageReport,
    columns: Sequence[str],
    layers: Sequence[str],
    days: int,
) -> None:
    """Of the Days sheet, whose `columns` these are."""

    def series(name: str) -> dict[str, object]:
        column = columns.index(name)
        return {
            "name": name,
            "categories": ["Days", 1, 0, days, 0],
            "values": ["Days", 1, column, days, column],
        }

    chart = sheets.workbook.add_chart({"type": "column", "subtype": "stacked"})
    for name in layers:
        chart.add_series({**series(name), "fill": {"color": COLOURS[name]}, "gap": 20 if days <= 100 else 0})
    if "committed" in columns:
        line = sheets.workbook.add_chart({"type": "line"})
        line.add_series({**series("committed"), "line": {"color": "#000000", "width": 1.5}})
        chart.combine(line)
    chart.set_title({"name": f"{usage_parts.hours_name(report)} by day", "name_font": {"size": 12}})
    chart.set_x_axis({"date_axis": True, "num_format": "yyyy-mm-dd", "num_font": {"rotation": -45}})
    chart.set_y_axis(
        {"num_format": "General", "major_gridlines": {"visible": True, "line": {"color": "#e0e0e0"}}}
    )
    chart.set_legend({"position": "bottom"})
    chart.set_size({"width": 700, "height": 360})
    sheet.insert_chart(row, 0, chart, {"description": "Each day's GPU-hours, from the Days sheet"})


def _costs(report: UsageReport) -> list[Sequence[Cell]]:
    lines: list[Sequence[Cell]] = []
    for currency, total in sorted(report.total_cost.items()):
        contracts = report.contract_cost.get(currency, Decimal(0))
        lines += [("commitments", contracts, currency)] if currency in report.contract_cost else []
        lines += [
            (item.name, item.cost, currency)
            for item in report.overhead_items
            if item.gpu_hours is None and item.currency == currency
        ]
        lines.append(("total", total, currency))
    return lines or [("total", None, "")]


def _hours(sheets: Sheets, sheet: Any, row: int, report: UsageReport) -> int:
    def block(row: int, title: str, parts: Sequence[usage_parts.Part], whole: float | None) -> int:
        columns = (Column(title), Column("GPU-hours", "amount"), Column("Share", "share"), Column("Meaning"))
        lines: list[Sequence[Cell]] = [
            (name, hours, hours / whole if whole and hours is not None else "", meaning)
            for name, hours, meaning in parts
        ]
        return sheets.block(sheet, row, columns, lines) + 1

    total = report.gpu_hours.get("total")
    parts = [*usage_parts.buckets(report.gpu_hours), usage_parts.Part("total", total, "")]
    row = block(row, "Bucket", parts, None if usage_parts.knows_only_use(report) else total)
    if used := report.gpu_hours.get("used"):
        row = block(
            row, "Of the used", [part for cut in usage_parts.cuts(report) for part in cut.parts], used
        )
    sheets.put(sheet, row, 0, "Energy measured (kWh)", "label")
    sheets.put(sheet, row, 1, report.energy_kwh, "amount")
    return row + 2
