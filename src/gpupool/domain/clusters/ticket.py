"""A place in a cluster's own queue, for a job, a replica or a guarantee's block."""

from dataclasses import dataclass

from gpupool.domain.priority import Priority

_PROMOTION = "+promoted"


@dataclass(frozen=True, slots=True)
class Ticket:
    """Kept after it has closed, since it tells the ledger whose a job of the cluster was."""

    id: str
    """The run, or the block's holder, that comes of it has the same id."""
    demand_id: str
    revision: int
    secret: str
    name: str
    project: str
    team: str
    user: str
    unix_user: str
    guarantee: str | None
    is_block: bool
    created_ms: int
    engine_id: str | None = None
    closed_ms: int | None = None
    priority: Priority = Priority.SERVING

    @property
    def promotion_id(self) -> str:
        """Of a second ticket, which is never queued. It says from when the job has had another priority."""
        return f"{self.id}{_PROMOTION}"

    @property
    def is_promotion(self) -> bool:
        return self.id.endswith(_PROMOTION)
