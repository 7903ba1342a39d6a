"""What comes out of a decision."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from gpupool.policy.demand import Holding


class Ground(StrEnum):
    """Why one run may evict another."""

    PRIORITY = "priority"
    QUOTA = "quota"
    GUARANTEE = "guarantee"


class Obstacle(StrEnum):
    """Why work waits. These are the public reason codes."""

    QUEUED = "queued"
    CAPACITY = "capacity"
    EVICTING = "evicting"
    TEAM_LIMIT = "team_limit"
    HELD = "held_for_other_job"
    MIN_RUNTIME = "min_runtime"
    GUARANTEE_MOVING = "guarantee_moving"
    OBSERVE_MODE = "observe_mode"
    NEVER_FITS = "never_fits"
    CLUSTER_QUEUE = "cluster_queue"


class Verdict(NamedTuple):
    obstacle: Obstacle
    others: tuple[str, ...] = ()
    """The ids of the demands that it is about: the job that holds nodes, or the would-be victims."""


@dataclass(frozen=True, slots=True)
class Start:
    holding: Holding


@dataclass(frozen=True, slots=True)
class Claim:
    holding: Holding


@dataclass(frozen=True, slots=True)
class Unclaim:
    demand_id: str
    was_taken_over: bool = False
    was_unused: bool = False
    """Its room was ready, and the cluster did not start it."""


@dataclass(frozen=True, slots=True)
class Evict:
    victim_id: str
    newcomer_id: str
    ground: Ground
    deadline_ms: int


@dataclass(frozen=True, slots=True)
class Hurry:
    """A run that was already stopping must now be gone sooner."""

    demand_id: str
    deadline_ms: int


Step = Start | Claim | Unclaim | Evict | Hurry


@dataclass(slots=True)
class Plan:
    steps: list[Step] = field(default_factory=list)
    """In order. A `Start` also ends the demand's claim, if it had one."""
    next_ms: int | None = None
    """When the passing of time alone could change the next decision."""

    def revisit_at(self, at_ms: int) -> None:
        if self.next_ms is None or at_ms < self.next_ms:
            self.next_ms = at_ms
