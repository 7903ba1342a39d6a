"""The same period seen by other keys. Each costs a query, so those that can add nothing are not asked for."""

from collections.abc import Callable, Sequence
from decimal import Decimal

from gpupool.domain.views.usage import UsageReport
from gpupool.reports.usage.parts import by_currency

Regroup = Callable[[Sequence[str]], UsageReport]


def breakdowns(report: UsageReport, regroup: Regroup) -> dict[str, UsageReport]:
    """By pool, team, cost center, project and user, where the record names any."""
    found: dict[str, UsageReport] = {}
    # Job files can name several pools under one policy.
    has_pools = len(report.pools) > 1 or len({row.pool for row in report.rows}) > 1
    for key in ("pool", "team", "cost_center", "project", "user") if report.rows else ():
        if (key == "pool" and not has_pools) or (key == "cost_center" and "team" not in found):
            continue
        grouped = report if report.by == [key] else regroup([key])
        if any(getattr(row, key) for row in grouped.rows):
            found[key] = grouped
    return found


def idle_cost(report: UsageReport, regroup: Regroup) -> dict[str, Decimal]:
    """An estimate: each commitment's idle hours at what its hours cost on average, without overhead."""
    if not report.used.idle_gpu_hours or not report.contract_cost:
        return {}
    return by_currency(
        ((row.cost - (row.overhead_cost or 0)) * Decimal(row.idle_gpu_hours / row.gpu_hours), row.currency)
        for row in regroup(["pool", "commitment"]).rows
        if row.cost is not None and row.idle_gpu_hours
    )
