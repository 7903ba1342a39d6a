"""Something that happened, and who did it."""

from dataclasses import dataclass

POOL_ACTOR = "gpupool"


@dataclass(frozen=True, slots=True)
class Event:
    at_ms: int
    kind: str
    actor: str
    subject: str
    message: str
    workload_id: str | None = None
    id: int = 0
    """Given by the store, rising."""
