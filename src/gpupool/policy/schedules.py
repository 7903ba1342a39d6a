"""The fewest replicas that an endpoint's schedules allow at a given time."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from gpupool.domain.instants import parse_instant_ms, to_datetime, to_ms
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.schedule import DAYS, Schedule, minute_of_day


class Floor(NamedTuple):
    replicas: int
    schedule: str | None
    """None while it is the spec's own minimum."""
    until_ms: int | None


def floor_at(spec: EndpointSpec, zone: tzinfo, now_ms: int) -> Floor:
    replicas, reason, changes_ms = spec.replicas.min, None, []
    for name, schedule in spec.schedules.items():
        for start_ms, end_ms in _stretches(schedule, zone, now_ms):
            if start_ms <= now_ms < end_ms and schedule.min > replicas:
                replicas, reason = schedule.min, name
            changes_ms += [at_ms for at_ms in (start_ms, end_ms) if at_ms > now_ms]
    return Floor(replicas, reason, min(changes_ms, default=None))


def has_passed(schedule: Schedule, zone: tzinfo, now_ms: int) -> bool:
    return all(end_ms <= now_ms for _, end_ms in _stretches(schedule, zone, now_ms))


def _stretches(schedule: Schedule, zone: tzinfo, now_ms: int) -> Iterator[tuple[int, int]]:
    """From yesterday's to next week's, by the clock on the wall. One over midnight is of its first day."""
    start, end = minute_of_day(schedule.start), minute_of_day(schedule.end)
    if start is None or end is None:
        yield parse_instant_ms(schedule.start, zone), parse_instant_ms(schedule.end, zone)
        return
    today = datetime.combine(to_datetime(now_ms, zone).date(), time(), zone)
    for day in (today + timedelta(days=offset) for offset in range(-1, 8)):
        if DAYS[day.weekday()] in (schedule.days or DAYS):
            yield (
                to_ms(day + timedelta(minutes=start)),
                to_ms(day + timedelta(days=end < start, minutes=end)),
            )
