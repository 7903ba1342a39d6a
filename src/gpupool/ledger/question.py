"""What a usage report is asked for."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.instants import parse_instant_ms, parse_month_ms
from gpupool.domain.views.usage import GROUPINGS
from gpupool.ledger.money.terms import Tariff
from gpupool.ledger.periods import Period

_OVERHEADS = ("separate", "spread")
_SPELLINGS = {"cost_centre": "cost_center", "account": "project", "job": "workload"}


@dataclass(frozen=True, kw_only=True)
class Question:
    by: tuple[str, ...] = ("project",)
    start: str | None = None
    end: str | None = None
    month: str | None = None
    overhead: str = "separate"
    daily: bool = False
    timezone: str | None = None

    def __post_init__(self) -> None:
        for key in self.by:
            if key not in GROUPINGS:
                raise InvalidInput(f"usage cannot be grouped by '{key[:80]}'.{did_you_mean(key, GROUPINGS)}")
        if self.overhead not in _OVERHEADS:
            raise InvalidInput(f"overhead is either separate or spread, not '{self.overhead[:80]}'")
        if self.month is not None and (self.start is not None or self.end is not None):
            raise InvalidInput("give either a month, or from and to")

    def period(self, recorded: Period, calendar: Tariff) -> Period:
        zone = calendar.today.zone
        try:
            if self.month is not None:
                middle_ms = sum(parse_month_ms(self.month, zone)) // 2
                return next(iter(calendar.months(middle_ms, middle_ms + 1).values()))
            start_ms = None if self.start is None else parse_instant_ms(self.start, zone)
            end_ms = None if self.end is None else parse_instant_ms(self.end, zone)
        except ValueError as error:
            raise InvalidInput(str(error)) from None
        if start_ms is not None and end_ms is not None and end_ms < start_ms:
            raise InvalidInput(f"the period ends ({self.end}) before it starts ({self.start})")
        if end_ms is None:
            end_ms = max(recorded.end_ms, start_ms or 0)
        return Period(min(recorded.start_ms, end_ms) if start_ms is None else start_ms, end_ms)


def keys_in(written: str | Iterable[str]) -> tuple[str, ...]:
    """`Team, cost center` is `team` and `cost_center`."""
    words = written.split(",") if isinstance(written, str) else written
    keys = ("_".join(word.lower().replace("-", " ").split()) for word in words if word.strip())
    return tuple(dict.fromkeys(_SPELLINGS.get(key, key) for key in keys))
