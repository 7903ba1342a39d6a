"""The workbook's sheets of endpoints and of their keys."""

from collections.abc import Mapping
from decimal import Decimal

from gpupool.domain.views.usage import EndpointRow, Served, UsageReport
from gpupool.reports.sheets import Cell, Column, Sheets
from gpupool.reports.usage.serving import COUNTS

_SERVED = (*map(Column, ("Endpoint", "Project", "Pool")), *(Column(title, "count") for title in COUNTS))


def write_serving(sheets: Sheets, report: UsageReport) -> None:
    """Each currency has its own columns, so that an endpoint's tokens are in one row."""
    currencies = sorted({currency for one in report.endpoints for currency in one.cost or ()})
    units = [f" ({currency})" for currency in currencies] or [""]

    def amounts(by_currency: Mapping[str, Decimal] | None) -> list[Cell]:
        return [by_currency.get(one, "") for one in currencies] if by_currency else [None] * len(units)

    def line(one: EndpointRow) -> list[Cell]:
        hours = one.gpu_hours, one.unpriced_gpu_hours, one.gpu_hours_per_million_tokens
        return [*_served(one), *hours, *amounts(one.cost), *amounts(one.cost_per_million_tokens)]

    if report.endpoints:
        columns = [
            *_SERVED,
            Column("GPU-hours", "amount"),
            Column("Unpriced GPU-hours", "amount"),
            Column("GPU-hours per Mtok", "price"),
            *(Column(f"Cost{unit}", "money") for unit in units),
            *(Column(f"Cost per Mtok{unit}", "price") for unit in units),
        ]
        sheets.table("Endpoints", columns, map(line, report.endpoints))
    if report.keys:
        lines = ([one.id, one.name or "", *_served(one)] for one in report.keys)
        sheets.table("Keys", (Column("Key"), Column("Name"), *_SERVED), lines)


def _served(one: Served) -> list[Cell]:
    return [one.endpoint, one.project, one.pool, *(getattr(one, key) for key in COUNTS.values())]
