"""Days and months as a time zone has them."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from typing import NamedTuple

from gpupool.domain.instants import to_datetime, to_ms


class Period(NamedTuple):
    start_ms: int
    end_ms: int


def days(start_ms: int, end_ms: int, zone: tzinfo) -> Iterator[Period]:
    """The whole days that the period touches."""
    day = to_datetime(start_ms, zone).date()
    while (first_ms := _midnight_ms(day, zone)) < end_ms:
        day += timedelta(days=1)
        yield Period(first_ms, _midnight_ms(day, zone))


def months(start_ms: int, end_ms: int, zone: tzinfo) -> Iterator[Period]:
    """The whole months that the period touches."""
    day = to_datetime(start_ms, zone).date().replace(day=1)
    while (first_ms := _midnight_ms(day, zone)) < end_ms:
        day = (day + timedelta(days=31)).replace(day=1)
        yield Period(first_ms, _midnight_ms(day, zone))


def cut(start_ms: int, end_ms: int, at: Iterable[Period]) -> list[Period]:
    """The period in parts, cut wherever one of the others begins or ends."""
    edges = {start_ms, end_ms} | {at_ms for other in at for at_ms in other if start_ms < at_ms < end_ms}
    return [Period(*pair) for pair in pairwise(sorted(edges))] if start_ms < end_ms else []


def joined(periods: Iterable[Period]) -> list[Period]:
    """In order. Those that overlap count once, and the time between two not at all."""
    whole: list[Period] = []
    for period in sorted(periods):
        if whole and period.start_ms <= whole[-1].end_ms:
            whole[-1] = Period(whole[-1].start_ms, max(whole[-1].end_ms, period.end_ms))
        else:
            whole.append(period)
    return whole


def within(periods: Iterable[Period], bounds: Period) -> list[Period]:
    """The part of each that is inside the bounds, if it has one."""
    parts = (Period(max(one.start_ms, bounds.start_ms), min(one.end_ms, bounds.end_ms)) for one in periods)
    return [part for part in parts if part.start_ms < part.end_ms]


def length_ms(periods: Iterable[Period]) -> int:
    return sum(end_ms - start_ms for start_ms, end_ms in periods)


def day_of(at_ms: int, zone: tzinfo) -> date:
    return to_datetime(at_ms, zone).date()


def month_of(at_ms: int, zone: tzinfo) -> str:
    return day_of(at_ms, zone).isoformat()[:7]


def _midnight_ms(day: date, zone: tzinfo) -> int:
    return to_ms(datetime.combine(day, time(), zone))
