"""The account of one period: what is known of each of its lines."""

from collections.abc import Iterable
from operator import add
from typing import NamedTuple

from gpupool.ledger.hours.lines import Line


class Amounts(NamedTuple):
    """In GPU-milliseconds, but for the energy. Only `used` lines have more than time and energy."""

    gpu_ms: int = 0
    measured_ms: int = 0
    busy_ms: int = 0
    metered_ms: int = 0
    energy_mj: int = 0
    guaranteed_ms: int = 0
    own_ms: int = 0
    borrowed_ms: int = 0
    evicted_ms: int = 0
    faulted_ms: int = 0

    def plus(self, other: "Amounts") -> "Amounts":
        return Amounts._make(map(add, self, other))


Sheet = dict[Line, Amounts]


def total_of(amounts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*amounts, strict=True)))


def summed(lines: Iterable[tuple[Line, Amounts]]) -> Sheet:
    parts: dict[Line, list[Amounts]] = {}
    for line, amounts in lines:
        parts.setdefault(line, []).append(amounts)
    return {line: total_of(some) if len(some) > 1 else some[0] for line, some in parts.items()}
