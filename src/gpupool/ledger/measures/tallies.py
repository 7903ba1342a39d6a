"""Counts of requests and tokens. Each counts at one instant, so any split of a period sums to the whole."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpupool.domain.units import MINUTE_MS
from gpupool.ledger.periods import Period

QUARTER_MS = 15 * MINUTE_MS
"""Every time zone's days begin on one."""


class Channel(NamedTuple):
    """One key's way to one endpoint."""

    key_id: str
    project: str
    endpoint: str


class Counts(NamedTuple):
    requests: int = 0
    errors: int = 0
    estimated: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def is_sound(self) -> bool:
        return min(self) >= 0 and max(self) < 2**63 and max(self.errors, self.estimated) <= self.requests


Mark = tuple[int, int, int, int, int, int]
"""When the first of a minute's or a quarter hour's requests ended, and then their `Counts`."""


class Marks(NamedTuple):
    channel: Channel
    marks: list[Mark]


def sum_of(counts: Iterable[Sequence[int]]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


def by_channel(counts: Iterable[tuple[Channel, Sequence[int]]]) -> dict[Channel, Counts]:
    parts: dict[Channel, list[Sequence[int]]] = {}
    for channel, one in counts:
        parts.setdefault(channel, []).append(one)
    return {channel: sum_of(some) for channel, some in parts.items()}


def counted_in(period: Period, records: Iterable[Marks]) -> dict[Channel, Counts]:
    start_ms, end_ms = period
    return by_channel(
        (channel, mark[1:]) for channel, marks in records for mark in marks if start_ms <= mark[0] < end_ms
    )


def in_quarters(marks: Iterable[Mark]) -> list[Mark]:
    quarters: dict[int, list[Mark]] = {}
    for mark in sorted(marks):
        quarters.setdefault(mark[0] // QUARTER_MS, []).append(mark)
    return [
        (some[0][0], *sum_of(mark[1:] for mark in some)) if len(some) > 1 else some[0]
        for some in quarters.values()
    ]
