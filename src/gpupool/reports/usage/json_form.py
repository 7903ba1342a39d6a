"""The usage report for `--json`."""

from dataclasses import asdict, fields, replace

from gpupool.domain.views.usage import GROUPINGS, UsageReport, UsageRow

_FIGURES = tuple(field.name for field in fields(UsageRow) if field.name not in GROUPINGS)


def usage_document(report: UsageReport) -> dict[str, object]:
    document = asdict(replace(report, rows=[]))
    keys = (*report.by, *_FIGURES)
    document["rows"] = [{key: getattr(row, key) for key in keys} for row in report.rows]
    if not report.gpu_hours:
        document["gpu_hours"] = {"total": None, "used": None}
        document["used"] = dict.fromkeys(document["used"])
    return {"from": document.pop("start"), "to": document.pop("end"), **document}
