"""The usage report as a file, in the format that its name asks for."""

from pathlib import Path

from gpupool.domain.errors import InvalidInput
from gpupool.domain.views.usage import UsageReport
from gpupool.reports.saving import save
from gpupool.reports.usage.breakdowns import Regroup

SUFFIXES = (".csv", ".xlsx", ".html")


def write_usage(path: Path, report: UsageReport, regroup: Regroup) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InvalidInput(f"cannot tell the format of {path}: end its name in one of {', '.join(SUFFIXES)}")
    save(path, usage_file(path.suffix.lower(), report, regroup))


def usage_file(suffix: str, report: UsageReport, regroup: Regroup) -> bytes:
    """For .xlsx and .html, `report.days` must be filled. `regroup` gives the same period by other keys."""
    if suffix == ".csv":
        from gpupool.reports.usage.csv_table import usage_csv

        return usage_csv(report)
    if suffix == ".xlsx":
        from gpupool.reports.usage.workbook import usage_xlsx

        return usage_xlsx(report, regroup)
    from gpupool.reports.usage.page import usage_html

    return usage_html(report, regroup)
