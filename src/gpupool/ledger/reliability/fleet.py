"""What one pool's record, or one set of fault files, says of a period."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from gpupool.domain.views.reliability import JobGoodput
from gpupool.ledger.periods import Period, length_ms, within
from gpupool.ledger.record.outages import Outage
from gpupool.ledger.reliability.prices import Price
from gpupool.ledger.reliability.question import Bounds


class Waste(NamedTuple):
    outage: Outage | None
    """None for lost work that no outage explains."""
    is_redone: bool
    gpu_ms: Counter[Price | None]


@dataclass(frozen=True, kw_only=True)
class FleetHistory:
    pool: str | None
    """None for files of faults."""
    bounds: Bounds
    period: Period
    watched: list[Period]
    """The parts of the period in which a fault would have been recorded."""
    node_ms: int | None
    """The watched time of all nodes, up or down."""
    gpu_ms: int | None
    outages: list[Outage]
    """Also those outside the period."""
    waste: list[Waste]
    jobs: list[JobGoodput] = field(default_factory=list)
    unlisted_job_hours: float = 0
    """Of smaller jobs that lost nothing."""
    is_virtual: bool = False
    warnings: list[str] = field(default_factory=list)

    def has_begun(self, outage: Outage) -> bool:
        """Whether it was seen to begin in the period. A record's last moment may be a fault's first."""
        return outage.is_seen_to_begin and self.bounds.has(outage.start_ms)

    def has_inherited(self, outage: Outage) -> bool:
        if self.has_begun(outage) or self.period.start_ms == self.period.end_ms:
            return False
        is_over = outage.end_ms is not None and outage.end_ms <= self.period.start_ms
        return outage.start_ms < self.period.end_ms and not is_over

    def is_open_at_end(self, outage: Outage) -> bool:
        return outage.end_ms is None or outage.end_ms > self.period.end_ms

    def faults(self) -> list[Outage]:
        """Those that touch the period."""
        unplanned = (one for one in self.outages if not one.is_planned)
        return [one for one in unplanned if self.has_begun(one) or self.has_inherited(one)]

    def down_ms(self, outage: Outage) -> int:
        return length_ms(within((Period(one.start_ms, one.end_ms) for one in outage.spells), self.period))
