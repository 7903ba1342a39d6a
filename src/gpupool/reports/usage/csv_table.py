"""The charges as one tidy table."""

import csv
import io
import re
from decimal import Decimal

from gpupool.domain.views.usage import UsageReport
from gpupool.reports.usage.charge_table import FIGURES, Value, charge_lines
from gpupool.reports.wording import UNKNOWN, visible

# Where the comma is the decimal mark, Excel begins a cell after each semicolon, whatever the quotes say.
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def usage_csv(report: UsageReport) -> bytes:
    columns = [*report.by, "kind", "overhead_item", *FIGURES]
    period = [moment.isoformat(timespec="seconds") for moment in (report.start, report.end)]
    context = [*period, str(report.virtual).lower()]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*columns, "from", "to", "virtual"])
    if not report.gpu_hours and not report.rows:
        # A header alone would read as no use at all.
        line = {"kind": "charge", "gpu_hours": UNKNOWN}
        writer.writerow([*(line.get(column, "") for column in columns), *context])
    writer.writerows([*map(_field, line), *context] for line in charge_lines(report))
    # Without the byte-order mark, Excel reads the file in the system's old code page.
    return text.getvalue().encode("utf-8-sig")


def _field(value: Value) -> str:
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", visible(value)) if value else ""
    if isinstance(value, Decimal):
        return f"{value:f}"
    return "" if value is None else repr(value)
