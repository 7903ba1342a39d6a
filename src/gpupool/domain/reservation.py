"""GPUs that are set aside without a run: a guarantee's block, or a newcomer's claim."""

from dataclasses import dataclass

from gpupool.domain.node import Placement


@dataclass(frozen=True, slots=True)
class Reservation:
    demand_id: str
    gpu_type: str
    placements: tuple[Placement, ...]
    since_ms: int
    expires_ms: int | None
    """None for a block that is in place."""
    holder_id: str | None = None
    """On a cluster, the job that holds a block."""
