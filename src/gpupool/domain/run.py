"""One attempt of a job, or one replica of an endpoint."""

from dataclasses import dataclass
from enum import StrEnum

from gpupool.domain.node import Placement
from gpupool.domain.priority import Priority
from gpupool.domain.wire.routes import ReplicaAddress


class StopCause(StrEnum):
    EVICTED = "evicted"
    STOPPED = "stopped"
    RETIRED = "retired"
    """A replica that is no longer wanted, or a run that is to start over."""
    PEER_ENDED = "peer_ended"
    NODE_FAULT = "node_fault"
    STALLED = "stalled"
    NO_PROGRESS = "no_progress"
    """It has stalled once too often, and its job fails."""


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    EVICTED = "evicted"
    STOPPED = "stopped"
    LOST = "lost"


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    workload_id: str
    demand_id: str
    attempt: int
    revision: int
    team: str
    priority: Priority
    guarantee: str | None
    gpu_type: str
    placements: tuple[Placement, ...]
    decided_ms: int
    secret: str = ""
    """A replica's, for its lifeline."""
    address: ReplicaAddress | None = None
    started_ms: int | None = None
    startup_ms: int | None = None
    """How long a replica took to become ready. None until it has."""
    holder_id: str | None = None
    """On a cluster, the job that holds its block. It is then a step of that job."""
    is_vacated: bool = False
    """The cluster has taken its GPUs back."""

    stop_cause: StopCause | None = None
    stop_ms: int | None = None
    deadline_ms: int | None = None
    detail: str = ""
    """Who stopped it, or why it could not start."""

    ended_ms: int | None = None
    outcome: Outcome | None = None
    exit_code: int | None = None
    guaranteed: bool = False
    """It ended inside a guarantee, so it is no part of its team's recent use."""

    @property
    def gpus(self) -> int:
        return sum(len(placement.gpus) for placement in self.placements)
