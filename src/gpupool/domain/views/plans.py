"""A plan, as `gpupool plan --json` gives it. Sizes are GPUs. None is unknown. Fields are only ever added."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Sizes:
    separate: float
    shared: float
    separate_headroom: float
    """The size less the mean use."""
    shared_headroom: float


@dataclass(frozen=True, kw_only=True)
class Percentile:
    """The demand that is not exceeded for this share of the time."""

    percent: float
    separate: float
    """The sum of each pool's own."""
    shared: float


@dataclass(frozen=True, kw_only=True)
class PeakSizes(Sizes):
    """The sum of each pool's peak, and the peak of the sum."""

    percentiles: list[Percentile]


@dataclass(frozen=True, kw_only=True)
class SizeRange:
    """Where the answer lies for eight of ten histories that are drawn at random from this one's weeks."""

    low: int
    high: int | None
    """None if it is above every size that was replayed."""


@dataclass(frozen=True, kw_only=True)
class ReplaySizes(Sizes):
    """The fewest whole nodes that meet the target, without spares."""

    shared_range: SizeRange | None
    """None with less than two weeks of history."""


@dataclass(frozen=True, kw_only=True)
class TeamWaits:
    """Waits are 95th percentiles of all the time that a job spends in the queue."""

    team: str
    jobs: int
    allowed_seconds: float
    today_seconds: float | None
    separate_seconds: float
    shared_seconds: float
    longest_shared_seconds: float
    worse_off_than: Literal["today", "separate"] | None
    """Set if it waits over a minute longer in the shared pool than today, or where that is unknown, apart."""


@dataclass(frozen=True, kw_only=True)
class ServiceCover:
    """Shares, from 0 to 1, of the GPU time wanted that had a ready replica."""

    name: str
    kind: Literal["requests", "demand"]
    guaranteed_gpus: int
    peak_gpus: int
    separate_served: float
    shared_served: float


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One replay of the shared pool."""

    gpus: int
    meets_target: bool
    waits_seconds: dict[str, float]
    """Each team's 95th percentile. Infinite, and so null in JSON, if its jobs would never start."""
    late_teams: list[str]
    """Those over what they are allowed."""
    short_services: list[str]
    """Those that wanted a replica for which there were no GPUs, even by evicting."""
    evictions: int
    lost_gpu_hours: float
    """Done again after evictions and faults, restarts included."""


@dataclass(frozen=True, kw_only=True)
class Spares:
    availability: float
    """The share of the time in which the sized pool is to be whole."""
    node_availability: float
    separate_gpus: int
    shared_gpus: int
    given_gpus: int | None = None
    """On top of the size that was asked about."""


Option = Literal["today", "separate_peak", "shared_peak", "separate_replay", "shared_replay", "given"]


@dataclass(frozen=True, kw_only=True)
class OptionCost:
    option: Option
    gpus: int
    """To be bought: whole nodes, and for all but `today` their spares."""
    per_year: Decimal


@dataclass(frozen=True, kw_only=True)
class Mix:
    """Some GPUs committed, and the rest bought on demand as whole nodes, so that nothing waits."""

    committed_gpus: int
    on_demand_gpu_hours_per_year: float
    per_year: Decimal


@dataclass(frozen=True, kw_only=True)
class Money:
    currency: str
    price_per_gpu_hour: Decimal
    on_demand_price: Decimal | None
    options: list[OptionCost]
    cheapest_mix: Mix | None
    mixes: list[Mix]
    """From nothing committed to the peak, for a chart."""


@dataclass(frozen=True, kw_only=True)
class Renewal:
    commitment: str
    gpus: int
    end: datetime
    notice_by: datetime | None
    renew_gpus: int
    advice: str
    """Whole sentences."""


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """Demand in at most 1,000 equal steps from the plan's start."""

    step_seconds: float
    mean_gpus: dict[str, list[float]]
    """By pool."""
    peak_gpus: list[float]
    """Of the sum, within each step."""


@dataclass(frozen=True, kw_only=True)
class TypePlan:
    node_gpus: int
    mean_gpus: float
    today_gpus: int | None
    """From a ledger's nodes, the commitments in force, or a table's column of capacity."""
    peak: PeakSizes
    weekly_peaks: list[float]
    """Of the sum, in each whole week."""
    replay: ReplaySizes | None
    """None with `--method peak`, and then `teams`, `services` and `trials` are empty."""
    teams: list[TeamWaits]
    services: list[ServiceCover]
    trials: list[Trial]
    """By size: the answer, its neighbours, and others farther off."""
    given: Trial | None
    """The size that was asked about."""
    spares: Spares | None
    needed_gpus: int
    """The answer: the shared pool by replay, or else by peak, in whole nodes and with its spares."""
    separate_gpus: int
    """The same for the separate pools."""
    money: Money | None
    renewals: list[Renewal]
    timeline: Timeline


@dataclass(frozen=True, kw_only=True)
class PoolUse:
    pool: str
    gpu_type: str
    gpu_hours: float
    mean_gpus: float
    p95_gpus: float
    peak_gpus: float
    replay_gpus: int | None
    """What it needs on its own."""


@dataclass(frozen=True, kw_only=True)
class OwnerHours:
    """As recorded: before growth, and before anything is repeated."""

    team: str
    project: str | None
    gpu_hours: float


@dataclass(frozen=True, kw_only=True)
class FaultLosses:
    """As recorded. With only a stated rate, only the last two are known."""

    faults: int | None
    nodes: int | None
    """That the record covers, for so many `days`. They need not be the plan's."""
    days: float | None
    down_node_hours: float | None
    down_gpu_hours: float | None
    lost_work_gpu_hours: float | None
    """Of runs that a node's failure ended."""
    node_mtbf_hours: float | None
    """For one node."""
    node_availability: float | None


@dataclass(frozen=True, kw_only=True)
class SourceUse:
    name: str
    kind: Literal["jobs", "demand", "requests", "faults", "ledger"]
    days: float
    alignment: str
    """What was done to its times, in words, such as "as recorded"."""


@dataclass(frozen=True, kw_only=True)
class PlanReport:
    start: datetime | None
    """None, as is `end`, where times are seconds from an unknown origin."""
    end: datetime | None
    days: float
    split_by: Literal["pool", "team", "project"]
    """What each separate pool stands for."""
    max_wait_seconds: float | None
    """None where each team is held to its waits of today."""
    growth: float
    virtual: bool
    """Some of the history is of virtual GPUs."""
    peak: PeakSizes
    """Summed over GPU types, as is `replay`."""
    replay: ReplaySizes | None
    gpu_types: dict[str, TypePlan]
    """GPUs whose type no file gives are `gpu`."""
    pools: list[PoolUse]
    hours: list[OwnerHours]
    """Most first."""
    faults: FaultLosses | None
    sources: list[SourceUse]
    assumptions: list[str]
    """Whole sentences."""
    warnings: list[str]
