"""What is asked of the planner, and what it is told that the history cannot say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Literal, NamedTuple

from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS

if TYPE_CHECKING:
    from gpupool.domain.specs.pool import PoolSpec

SplitKey = Literal["pool", "team", "project"]
DEFAULT_MAX_WAIT_MS = HOUR_MS
DEFAULT_AVAILABILITY = 0.99
EVERY = ""
"""In a mapping by GPU type or by pool, the key of the value that was given without a name."""


class Throughput(NamedTuple):
    per_second: float
    of: Literal["requests", "tokens"] = "requests"


@dataclass(frozen=True, kw_only=True)
class PlanQuestion:
    now_ms: int
    pool: "PoolSpec | None" = None
    method: Literal["peak", "replay"] = "replay"
    max_wait_ms: int | None = DEFAULT_MAX_WAIT_MS
    """None holds each team to its waits of today."""
    split_by: SplitKey | None = None
    start_ms: int | None = None
    end_ms: int | None = None
    node_gpus: Mapping[str, int] = field(default_factory=dict)
    gpu_type: str | None = None
    """Of the rows that give none."""

    sizes: Mapping[str, int] = field(default_factory=dict)
    growth: float = 1.0
    guarantees: Mapping[str, int] = field(default_factory=dict)

    throughputs: Mapping[str, Throughput] = field(default_factory=dict)
    replica_gpus: Mapping[str, int] = field(default_factory=dict)
    cold_start_ms: int = 2 * MINUTE_MS
    checkpoint_every_ms: int | None = HOUR_MS
    grace_ms: int = 30 * SECOND_MS
    restart_ms: int = MINUTE_MS

    availability: float | None = None
    fault_nodes: int | None = None
    """How many nodes the files of faults cover."""
    node_mtbf_ms: int | None = None
    repair_ms: int | None = None

    prices: Mapping[str, Decimal] = field(default_factory=dict)
    on_demand_prices: Mapping[str, Decimal] = field(default_factory=dict)
    currency: str | None = None
