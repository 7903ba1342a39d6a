"""What a cluster's own accounting remembers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Loss = Literal["eviction", "fault"]
LOSSES_BY_STATE: dict[str, Loss] = {"PREEMPTED": "eviction", "REQUEUED": "eviction", "NODE_FAIL": "fault"}


@dataclass(frozen=True, slots=True)
class Allocation:
    """One stretch in which one job held GPUs. A requeued job has several."""

    key: str
    """The same each time that it is read, and never used for another."""
    engine_id: str
    """The cluster's number for the job."""
    name: str
    unix_user: str
    account: str
    submitted_ms: int
    start_ms: int
    end_ms: int | None
    nodes: tuple[str, ...]
    gpus: int
    """In total."""
    gpu_type: str | None
    seats: Mapping[str, tuple[int, ...]]
    """The GPUs' indices, for the nodes where they are known."""
    qos: str = ""
    lost_to: Loss | None = None
    """Why it ended before its job did."""
    was_cut_off: bool = field(default=False, compare=False)
    """Its end is when the cluster gave it up, which can be later than when it left its GPUs."""


@dataclass(frozen=True, slots=True)
class Outage:
    node: str
    start_ms: int
    end_ms: int | None


@dataclass(frozen=True, slots=True)
class History:
    """All that overlaps a period."""

    start_ms: int
    end_ms: int
    allocations: tuple[Allocation, ...]
    outages: tuple[Outage, ...]
    is_complete: bool
    """False while the cluster may still have records of the period on their way to its database."""
