"""Where the hours went, as the API and the Python client give it. Fields are only ever added."""

from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal

GROUPINGS = (
    *("pool", "project", "team", "user", "cost_center"),
    *("gpu_type", "day", "month", "commitment", "workload"),
)


@dataclass(frozen=True, kw_only=True)
class UsedHours:
    """The `used` bucket, cut three ways. None is unknown."""

    busy_gpu_hours: float | None
    idle_gpu_hours: float | None
    """Held, and measured doing nothing."""
    unmeasured_gpu_hours: float
    guaranteed_gpu_hours: float | None
    own_gpu_hours: float | None
    """Within the team's quota."""
    borrowed_gpu_hours: float | None
    lost_to_evictions_gpu_hours: float | None
    lost_to_faults_gpu_hours: float | None
    energy_kwh: float | None
    """As far as it was measured."""


@dataclass(frozen=True, kw_only=True)
class UsageRow(UsedHours):
    """Keys that were not asked for are None, and so are those that the record lacks, like standby's user."""

    pool: str | None = None
    project: str | None = None
    team: str | None = None
    user: str | None = None
    cost_center: str | None = None
    gpu_type: str | None = None
    day: str | None = None
    month: str | None = None
    commitment: str | None = None
    workload: str | None = None
    gpu_hours: float
    """Used and standby."""
    used_gpu_hours: float
    standby_gpu_hours: float
    cost: Decimal | None
    overhead_cost: Decimal | None
    """The part of `cost` that is overhead spread over the rows."""
    currency: str | None
    """The same keys have a row for each currency."""


@dataclass(frozen=True, kw_only=True)
class OverheadItem:
    name: str
    """A bucket, or one of the other costs."""
    gpu_hours: float | None
    """None for the other costs."""
    cost: Decimal | None
    currency: str | None


@dataclass(frozen=True, kw_only=True)
class CommitmentInfo:
    """Its terms, and its use within a report's period."""

    name: str
    pool: str | None
    """None if the pools of several job files share it."""
    state: str
    """upcoming, active or ended"""
    gpus: int
    gpu_type: str | None
    start: datetime
    end: datetime
    notice_by: datetime | None
    days_to_renewal: int
    """Calendar days from today until `end`. Below 0 once that is past, as is `days_to_notice`."""
    days_to_notice: int | None
    price_per_gpu_hour: Decimal | None
    currency: str
    provider: str | None
    region: str | None
    exchangeable: bool | None
    resizable: bool | None
    at_end: str | None
    gpu_hours: dict[str, float]
    """`total`, and each bucket."""
    used_share: float | None
    """From 0 to 1, of the hours that are not `unknown`."""
    unused_gpu_hours: float
    """Neither `used` nor `unknown`."""
    cost: Decimal | None
    unused_cost: Decimal | None


@dataclass(frozen=True, kw_only=True)
class UsageDay:
    day: date
    gpu_hours: dict[str, float]
    """`total`, and each bucket."""
    committed_gpu_hours: float
    busy_gpu_hours: float | None
    idle_gpu_hours: float | None


@dataclass(frozen=True, kw_only=True)
class Served:
    """The requests that a gateway admitted."""

    pool: str
    project: str
    endpoint: str
    requests: int
    errors: int
    """Answered with a 5xx, or cut by the replica."""
    estimated_requests: int
    """Their tokens were counted from events, since the replica gave no usage."""
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, kw_only=True)
class EndpointRow(Served):
    """Over all the times that the project applied this name. Its hours and cost are also in `rows`."""

    gpu_hours: float
    """Held by its replicas. A guarantee's standby is the project's."""
    unpriced_gpu_hours: float
    """The part of them that no commitment with a price covers."""
    cost: dict[str, Decimal] | None
    """By currency, with its share of the overhead if that is spread. None is unknown."""
    gpu_hours_per_million_tokens: float | None
    """Input and output tokens alike. None without tokens or without hours."""
    cost_per_million_tokens: dict[str, Decimal] | None
    """By currency, unrounded. None also if any of its hours is unpriced."""


@dataclass(frozen=True, kw_only=True)
class KeyRow(Served):
    """A key has one for each endpoint that it called."""

    id: str
    name: str | None


@dataclass(frozen=True, kw_only=True)
class UsageReport:
    start: datetime
    end: datetime
    timezone: str
    pools: list[str]
    by: list[str]
    overhead: str
    """separate or spread"""
    gpu_hours: dict[str, float]
    """`total`, and each bucket. Empty where the source does not track GPUs."""
    used: UsedHours
    energy_kwh: float | None
    """Of all GPUs, held or not, as far as it was measured."""
    rows: list[UsageRow]
    overhead_items: list[OverheadItem]
    """What the overhead consists of, whether or not it was spread."""
    overhead_cost: dict[str, Decimal]
    """By currency, like the next two: what is in no row. With the rows' costs it adds up to `total_cost`."""
    contract_cost: dict[str, Decimal]
    total_cost: dict[str, Decimal]
    """The commitments and the other costs."""
    commitments: list[CommitmentInfo]
    days: list[UsageDay]
    """Empty unless asked for."""
    closed_months: list[str]
    """Those in the period that no longer follow the policy's prices and teams."""
    virtual: bool
    warnings: list[str]
    endpoints: list[EndpointRow] = field(default_factory=list)
    keys: list[KeyRow] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Repricing:
    month: str
    changed: bool
    """False if the month already had today's terms."""
    cost_before: dict[str, Decimal]
    """The month's total by currency, like the next. Both are empty unless it is `changed`."""
    cost_after: dict[str, Decimal]
