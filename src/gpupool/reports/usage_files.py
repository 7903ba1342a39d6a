"""The usage report as a file, in the format that its name asks for."""

from pathlib import Path

from gpupool.domain.errors import InvalidInput
from gpupool.domain.usage_views import UsageReport
from gpupool.reports.breakdowns import Regroup
from gpupool.reports.saving import save

SUFFIXES = (".csv", ".xlsx", ".html")


def write_usage(path: Path, report: UsageReport, regroup: Regroup) -> None:
    """For .xlsx and .html, `report.days` must be filled. `regroup` gives the same period by other keys."""
    match path.suffix.lower():
        case ".csv":
            from gpupool.reports.usage_csv import usage_csv

            content = usage_csv(report)
        case ".xlsx":
            from gpupool.reports.usage_xlsx import usage_xlsx

            content = usage_xlsx(report, regroup)
        case ".html":
            from gpupool.reports.usage_html import usage_html

            content = usage_html(report, regroup)
        case _:
            raise InvalidInput(
                f"cannot tell the format of {path}: end its name in one of {', '.join(SUFFIXES)}"
            )
    save(path, content)
