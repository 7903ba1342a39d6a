"""How much of a cluster the pool may change."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Stewardship:
    mode: Literal["read_only", "managing", "leaving"] = "read_only"
    partitions: tuple[str, ...] = ()
    """While managing. None named means all."""
    since_ms: int = field(default=0, compare=False)
    """What was queued before may be in other partitions."""

    @property
    def manages(self) -> bool:
        return self.mode == "managing"

    def covers(self, partition: str) -> bool:
        return self.manages and (not self.partitions or partition in self.partitions)
