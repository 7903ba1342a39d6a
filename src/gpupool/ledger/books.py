"""What a report is drawn from: a live pool, an export of one, or job files."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gpupool.ledger.hours.sheet import Sheet
from gpupool.ledger.measures.tallies import Channel, Counts
from gpupool.ledger.money.terms import Tariff
from gpupool.ledger.periods import Period


@dataclass(frozen=True, kw_only=True)
class Cover:
    pools: tuple[str, ...]
    """The first has the commitments, and every line that names no other."""
    tariff: Tariff
    recorded: Period
    """A report's period, unless another is asked for."""
    limit_ms: int
    """No report goes beyond it."""
    limit_warning: str = "the period is not over: it is reported up to now"
    is_virtual: bool = False
    tracks_gpus: bool = True
    knows_losses: bool = True
    knows_blocks: bool = True
    key_names: Mapping[str, str] = field(default_factory=dict)
    """By id, of the inference keys that have one."""


class Books(Protocol):
    @property
    def cover(self) -> Cover: ...

    def sheets(self, periods: Sequence[Period], keys: Collection[str]) -> Iterable[Sheet]:
        """One for each period. These adjoin, and each has one set of terms. Lines need only have `keys`."""

    def served(self, period: Period) -> Mapping[Channel, Counts]: ...

    def warnings(self, period: Period) -> list[str]: ...
