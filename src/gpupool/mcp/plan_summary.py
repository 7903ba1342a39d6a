"""The part of a plan that answers questions, without what only draws its charts."""

from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

import msgspec

from gpupool.domain.views import plans as views
from gpupool.mcp.answers import Answer, trimmed

_MOST_SHOWN = {
    "gpu_types": 8,
    "gpu_types.teams": 10,
    "gpu_types.services": 10,
    "gpu_types.renewals": 10,
    "gpu_types.given.late_teams": 10,
    "gpu_types.given.short_services": 10,
    "gpu_types.given.waits_seconds": 10,
    "pools": 10,
    "warnings": 20,
}


@dataclass(frozen=True, kw_only=True)
class GivenSize:
    gpus: int
    meets_target: bool
    waits_seconds: dict[str, float | None]
    """None for a team whose jobs would never start."""
    late_teams: list[str]
    short_services: list[str]
    evictions: int
    lost_gpu_hours: float


@dataclass(frozen=True, kw_only=True)
class Costs:
    currency: str
    price_per_gpu_hour: Decimal
    on_demand_price: Decimal | None
    options: list[views.OptionCost]
    cheapest_mix: views.Mix | None


@dataclass(frozen=True, kw_only=True)
class TypeSummary:
    gpu_type: str
    needed_gpus: int
    separate_gpus: int
    today_gpus: int | None
    node_gpus: int
    mean_gpus: float
    peak: views.PeakSizes
    replay: views.ReplaySizes | None
    spares: views.Spares | None
    given: GivenSize | None
    teams: list[views.TeamWaits]
    services: list[views.ServiceCover]
    money: Costs | None
    renewals: list[views.Renewal]


@dataclass(frozen=True, kw_only=True)
class PlanSummary(Answer):
    start: datetime | None
    end: datetime | None
    days: float
    split_by: str
    max_wait_seconds: float | None
    growth: float
    gpu_types: list[TypeSummary]
    pools: list[views.PoolUse]
    faults: views.FaultLosses | None
    virtual: bool
    assumptions: list[str]
    warnings: list[str]


def summary_of(document: bytes) -> PlanSummary:
    plan = msgspec.json.decode(document)
    plan["gpu_types"] = [{"gpu_type": name, **sizes} for name, sizes in plan["gpu_types"].items()]
    summary = msgspec.convert(plan, PlanSummary)
    ordered = replace(
        summary,
        gpu_types=[_worst_first(one) for one in sorted(summary.gpu_types, key=lambda one: -one.needed_gpus)],
        pools=sorted(summary.pools, key=lambda one: -one.gpu_hours),
    )
    return trimmed(ordered, _MOST_SHOWN)


def _worst_first(sized: TypeSummary) -> TypeSummary:
    if (given := sized.given) is not None:
        waits = sorted(given.waits_seconds.items(), key=lambda pair: (pair[1] is not None, -(pair[1] or 0)))
        given = replace(given, waits_seconds=dict(waits))
    return replace(
        sized,
        given=given,
        teams=sorted(sized.teams, key=lambda one: (one.worse_off_than is None, -one.shared_seconds)),
        services=sorted(sized.services, key=lambda one: one.shared_served),
    )
