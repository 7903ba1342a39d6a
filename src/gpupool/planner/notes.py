"""What a plan has to say about itself, gathered as it is made."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, count_of

_MOST_NAMES = 6


@dataclass
class Notes:
    warnings: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def assume(self, text: str) -> None:
        if text not in self.assumptions:
            self.assumptions.append(text)


def listed(names: Iterable[str]) -> str:
    known = list(dict.fromkeys(names))
    if len(known) > _MOST_NAMES:
        return f"{', '.join(known[: _MOST_NAMES - 1])} and {len(known) - _MOST_NAMES + 1} more"
    return " and ".join(filter(None, [", ".join(known[:-1]), *known[-1:]]))


def about(duration_ms: float) -> str:
    """In the largest unit of which there are at least two."""
    units = ((DAY_MS, "day"), (HOUR_MS, "hour"), (MINUTE_MS, "minute"))
    whole = (unit for unit in units if duration_ms >= 2 * unit[0] or duration_ms == unit[0])
    unit_ms, name = next(whole, (SECOND_MS, "second"))
    return count_of(round(duration_ms / unit_ms), name)
