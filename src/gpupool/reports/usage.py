"""Where the hours went, and whether the record holds, for a terminal."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from decimal import Decimal

from rich.console import Group, RenderableType
from rich.text import Text

from gpupool.domain.views import UsageReport, UsageRow, Verification
from gpupool.reports.tables import cell, table

_MEANINGS = {
    "used": "held by a run",
    "standby": "guaranteed, with no run",
    "free": "healthy and unclaimed",
    "down": "faulty",
    "unprovisioned": "committed, with no node behind it",
    "unknown": "not observed",
}
_ROW_KEYS = ("gpu_hours", "used_gpu_hours", "standby_gpu_hours", "cost", "currency")


def usage_document(report: UsageReport) -> dict[str, object]:
    """For `--json`."""
    document = asdict(report)
    document["rows"] = [{key: row[key] for key in (*report.by, *_ROW_KEYS)} for row in document["rows"]]
    return {"from": document.pop("start"), "to": document.pop("end"), **document}


def usage_page(report: UsageReport) -> RenderableType:
    total = report.gpu_hours["total"]
    digits = 1 if total >= 100 else 2 if total >= 10 else 4

    def hours(amount: float) -> str:
        return f"{amount:,.{digits}f}"

    what = "virtual GPU-hours" if report.virtual else "GPU-hours"
    title = Text(f"{hours(total)} {what} from {cell(report.start)} to {cell(report.end)}", style="bold")
    buckets = [
        (bucket, hours(amount), f"{amount / total:.1%}", meaning)
        for bucket, meaning in _MEANINGS.items()
        if (amount := report.gpu_hours[bucket])
    ]
    if not buckets:
        return title
    split = table(("bucket", "gpu-hours", "share", "the gpus were"), buckets, {"gpu-hours", "share"})
    return Group(title, "", split, "", _charges(report, hours))


def verification_page(verification: Verification) -> RenderableType:
    lines = []
    for check in verification.checks:
        verdict = Text("BREACH", style="bold red") if check.breaches else Text("ok    ", style="green")
        lines.append(verdict + f"  promise {check.promise}: {check.claim} ({check.examined:,} records)")
        lines += [cell(f"        {breach}") for breach in check.breaches]
    return Group(*lines, Text("verify passed" if verification.passed else "verify FAILED", style="bold"))


def _charges(report: UsageReport, hours: Callable[[float], str]) -> RenderableType:
    labels = report.by or [""]
    padding = [""] * (len(labels) - 1)
    rows: list[list[object]] = [
        [
            *([getattr(row, key) for key in report.by] or ["all"]),
            hours(row.gpu_hours),
            hours(row.standby_gpu_hours),
            _cost(row),
        ]
        for row in report.rows
    ]
    buckets = report.gpu_hours
    overhead = sum(amount for bucket, amount in buckets.items() if bucket not in ("total", "used", "standby"))
    rows.append(["(overhead)", *padding, hours(overhead), "", _costs(report.overhead_cost)])
    rows.append(
        [
            "(total)",
            *padding,
            hours(buckets["total"]),
            hours(buckets["standby"]),
            _costs(report.contract_cost),
        ]
    )
    numbers = ("gpu-hours", "of which standby", "cost")
    return table((*labels, *numbers), rows, numbers)


def _cost(row: UsageRow) -> str:
    return _costs({} if row.cost is None else {row.currency or "": row.cost})


def _costs(by_currency: Mapping[str, Decimal]) -> str:
    return " + ".join(f"{amount:,.2f} {currency}" for currency, amount in by_currency.items()) or "unknown"
