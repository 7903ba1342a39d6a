"""What endpoints served and cost, in the same words for a terminal and a page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from gpupool.domain.views.usage import Served, UsageReport
from gpupool.reports.wording import UNKNOWN, HoursWriter, money

COUNTS = {
    "Requests": "requests",
    "Errors": "errors",
    "Estimated": "estimated_requests",
    "Tokens in": "input_tokens",
    "Tokens out": "output_tokens",
}


class ServingTable(NamedTuple):
    names: list[str]
    figures: list[str]
    rows: list[list[str]]


class ServingTables(NamedTuple):
    costs: ServingTable
    traffic: ServingTable
    keys: ServingTable


def serving_tables(report: UsageReport, hours: HoursWriter, between_currencies: str) -> ServingTables:
    has_pools = len(report.pools) > 1
    counts = {
        title: key
        for title, key in COUNTS.items()
        if title != "Estimated" or any(one.estimated_requests for one in report.endpoints)
    }

    def name(one: Served) -> str:
        return "/".join([*[one.pool] * has_pools, one.project, one.endpoint])

    def counted(one: Served) -> list[str]:
        return [f"{getattr(one, key):,}" for key in counts.values()]

    def amounts(by_currency: Mapping[str, Decimal] | None, write: Callable[[Decimal, str], str]) -> str:
        written = (write(amount, currency) for currency, amount in (by_currency or {}).items())
        return between_currencies.join(written) or UNKNOWN

    costs = [
        [
            *(name(one), hours(one.gpu_hours), amounts(one.cost, money)),
            *(_rate(one.gpu_hours_per_million_tokens), amounts(one.cost_per_million_tokens, _rate)),
        ]
        for one in report.endpoints
    ]
    traffic = [[name(one), *counted(one)] for one in report.endpoints if one.requests]
    keys = [[one.id, one.name or "-", name(one), *counted(one)] for one in report.keys]
    return ServingTables(
        ServingTable(["Endpoint"], ["GPU-hours", "Cost", "GPU-hours/Mtok", "Cost/Mtok"], costs),
        ServingTable(["Endpoint"], list(counts), traffic),
        ServingTable(["Key", "Name", "Endpoint"], list(counts), keys),
    )


def serving_notes(report: UsageReport) -> Iterator[str]:
    if not report.endpoints:
        return
    overhead = "with their share of" if report.overhead == "spread" else "without"
    yield (
        f"An endpoint's cost is that of its replicas' hours, {overhead} overhead. It is part of the charges. "
        "Standby is its project's."
    )
    yield "Mtok is a million tokens, in and out alike."
    if partly := [one.endpoint for one in report.endpoints if one.cost and one.unpriced_gpu_hours]:
        yield f"Cost per Mtok is unknown where some of the hours have no price: {_some_of(partly)}."
    if any(one.estimated_requests for one in report.endpoints):
        yield "Estimated requests got no usage from their replica, so their tokens were counted from events."


def _some_of(names: Sequence[str]) -> str:
    return ", ".join([*names[:5], *["..."] * (len(names) > 5)])


def _rate(amount: float | Decimal | None, unit: str = "") -> str:
    """With at least three digits that count, so that it never reads as 0."""
    if amount is None:
        return UNKNOWN
    decimals = max(2, 2 - Decimal(amount).adjusted()) if amount else 2
    return f"{amount:,.{decimals}f} {unit}".rstrip()
