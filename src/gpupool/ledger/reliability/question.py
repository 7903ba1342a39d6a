"""What a report of reliability is asked for."""

import re
from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import is_dated, parse_instant_ms, parse_moment_ms, parse_zone
from gpupool.domain.limits import MAX_GPUS_IN_POOL
from gpupool.domain.units import DAY_MS, parse_duration_ms
from gpupool.domain.views.reliability import CHECKPOINT_TIME, RESTART_TIME
from gpupool.ledger.money.terms import Tariff, Terms
from gpupool.ledger.periods import Period
from gpupool.ledger.question import Question

MAX_JOB_SIZES = 20


class Bounds(NamedTuple):
    """Of the period. None is as far as the record goes."""

    start_ms: int | None = None
    end_ms: int | None = None

    def has(self, at_ms: int) -> bool:
        is_before = self.start_ms is not None and at_ms < self.start_ms
        return not is_before and (self.end_ms is None or at_ms < self.end_ms)

    def around(self, recorded: Period) -> Period:
        return Period(
            recorded.start_ms if self.start_ms is None else self.start_ms,
            recorded.end_ms if self.end_ms is None else self.end_ms,
        )

    def inside(self, recorded: Period) -> Period:
        """Empty where the record has no part of the period."""
        asked = self.around(recorded)
        start_ms = max(asked.start_ms, recorded.start_ms)
        return Period(start_ms, max(start_ms, min(asked.end_ms, recorded.end_ms)))


@dataclass(frozen=True, kw_only=True)
class ReliabilityQuestion:
    start: str | None = None
    end: str | None = None
    month: str | None = None
    timezone: str | None = None
    job_gpus: tuple[int, ...] = ()
    """The sizes to advise on. Without any, some from one node to the whole fleet."""
    checkpoint_time: str = CHECKPOINT_TIME
    restart_time: str = RESTART_TIME

    def __post_init__(self) -> None:
        if self.month is not None and (self.start is not None or self.end is not None):
            raise InvalidInput("give either a month, or from and to")
        if len(self.job_gpus) > MAX_JOB_SIZES:
            raise InvalidInput(f"give at most {MAX_JOB_SIZES} sizes of jobs")
        if not all(1 <= gpus <= MAX_GPUS_IN_POOL for gpus in self.job_gpus):
            raise InvalidInput(f"a job's size is from 1 to {MAX_GPUS_IN_POOL:,} GPUs")
        if not 0 < self.checkpoint_ms <= DAY_MS or self.restart_ms > DAY_MS:
            raise InvalidInput("a checkpoint takes more than no time, and it and a restart at most 1d each")

    @property
    def checkpoint_ms(self) -> int:
        return _duration_ms("checkpoint", self.checkpoint_time)

    @property
    def restart_ms(self) -> int:
        return _duration_ms("restart", self.restart_time)

    def zone(self, tariff: Tariff) -> ZoneInfo:
        return parse_zone(self.timezone or tariff.today.timezone)

    def bounds(self, tariff: Tariff, has_dates: bool = True) -> Bounds:
        zone = self.zone(tariff)
        if self.month is not None:
            # The month that `usage` has, which for a closed one is in the zone of its time.
            calendar = tariff if zone.key == tariff.today.timezone else Tariff(Terms(zone.key))
            bounds = Bounds(*Question(month=self.month).period(Period(0, 0), calendar))
        else:
            parse = parse_instant_ms if has_dates else parse_moment_ms
            try:
                bounds = Bounds(
                    *(None if one is None else parse(one, zone) for one in (self.start, self.end))
                )
            except ValueError as error:
                raise InvalidInput(str(error)) from None
        if not has_dates and any(at_ms and is_dated(at_ms) for at_ms in bounds):
            raise InvalidInput(
                "these faults have no dates. Count from their beginning, as in --from 7d --to 30d"
            )
        if bounds.start_ms is not None and bounds.end_ms is not None and bounds.end_ms < bounds.start_ms:
            raise InvalidInput(f"the period ends ({self.end}) before it starts ({self.start})")
        return bounds


def job_sizes_in(written: str) -> tuple[int, ...]:
    sizes = [word.strip() for word in written.split(",")] if written else []
    # 1,024 would be two sizes.
    if not all(re.fullmatch("[1-9][0-9]{0,8}", size) for size in sizes):
        raise InvalidInput(f"{written[:80]!r} is not a job's size in GPUs. Write it like 1024, or 64,1024")
    return tuple(map(int, sizes))


def _duration_ms(of: str, written: str) -> int:
    try:
        return parse_duration_ms(written[:80])
    except ValueError as error:
        raise InvalidInput(f"the time of a {of}: {error}") from None
