"""`usage` and `commitments`."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from gpupool.client.client import Client
from gpupool.domain.views.usage import CommitmentInfo, EndpointRow, OverheadItem, UsedHours
from gpupool.mcp.answers import Answer, recast, trimmed
from gpupool.mcp.arguments import End, Limit, Month, Offset, Start, Word

Grouping = Literal[
    "project", "team", "user", "cost_center", "gpu_type", "day", "month", "commitment", "workload"
]

_STATES_IN_ORDER = ("active", "upcoming", "ended")


@dataclass(frozen=True, kw_only=True)
class Row(UsedHours):
    group: dict[str, str | None]
    gpu_hours: float
    used_gpu_hours: float
    standby_gpu_hours: float
    cost: Decimal | None
    overhead_cost: Decimal | None
    currency: str | None


@dataclass(frozen=True, kw_only=True)
class Usage(Answer):
    start: datetime
    end: datetime
    timezone: str
    gpu_hours: dict[str, float]
    used: UsedHours
    total_cost: dict[str, Decimal]
    contract_cost: dict[str, Decimal]
    overhead_cost: dict[str, Decimal]
    overhead_items: list[OverheadItem]
    matching_rows: int
    matching_gpu_hours: float
    rows: list[Row]
    endpoints: list[EndpointRow]
    virtual: bool
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Commitments(Answer):
    start: datetime
    end: datetime
    commitments: list[CommitmentInfo]
    virtual: bool
    warnings: list[str]


@dataclass(frozen=True)
class UsageTools:
    client: Client

    def usage(
        self,
        by: Annotated[tuple[Grouping, ...], Field(description="What the rows are grouped by.")] = (
            "project",
        ),
        only: Annotated[
            dict[Grouping, Word] | None,
            Field(description='Only rows with these values, like {"team": "research"}.'),
        ] = None,
        start: Start = None,
        end: End = None,
        month: Month = None,
        overhead: Annotated[
            Literal["separate", "spread"],
            Field(description="Unused hours and other costs stay apart, or are shared out over the rows."),
        ] = "separate",
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> Usage:
        """Where the GPU-hours of a period went, and what they cost. Each hour is in one bucket: `used` (held
        by work, busy or idle), `standby` (idle in a guarantee), or the overhead of `free`, `down`,
        `unprovisioned` and `unknown`. A row's `gpu_hours` are used and standby. Rows come latest first if by
        day or month, and then by most hours. Totals and `endpoints` are the whole pool's, whatever `only`
        says. Costs are by currency: never add two currencies.
        """
        wanted = only or {}
        keys = list(dict.fromkeys([*by, *wanted]))
        report = self.client.usage(keys, start=start, end=end, month=month, overhead=overhead)
        rows = [row for row in report.rows if all(getattr(row, key) == wanted[key] for key in wanted)]
        rows.sort(key=lambda row: (row.day or row.month or "", row.gpu_hours), reverse=True)
        shown = rows[offset : offset + limit]
        answer = recast(
            Usage,
            report,
            matching_rows=len(rows),
            matching_gpu_hours=sum(row.gpu_hours for row in rows),
            rows=[recast(Row, row, group={key: getattr(row, key) for key in keys}) for row in shown],
            endpoints=sorted(report.endpoints, key=lambda one: -one.gpu_hours),
            left_out={"rows": max(0, len(rows) - offset - limit)},
        )
        return trimmed(answer, {"endpoints": 10, "overhead_items": 20, "warnings": 20})

    def commitments(
        self, start: Start = None, end: End = None, month: Month = None, limit: Limit = 20, offset: Offset = 0
    ) -> Commitments:
        """The contracts for reserved GPUs: their terms, the days left to give notice and to renew, and how
        much of each was used or paid for in vain within a period. Active ones come first, by nearest end.
        """
        report = self.client.usage((), start=start, end=end, month=month)
        ordered = sorted(
            report.commitments, key=lambda one: (_STATES_IN_ORDER.index(one.state), abs(one.days_to_renewal))
        )
        answer = recast(Commitments, report, commitments=ordered[offset:])
        return trimmed(answer, {"commitments": limit, "warnings": 20})
