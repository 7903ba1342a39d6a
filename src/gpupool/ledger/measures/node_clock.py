"""Puts a node's readings on the pool's clock, so that none counts twice, whatever the node's clock does."""

from collections.abc import Sequence
from typing import NamedTuple

from gpupool.domain.units import MINUTE_MS, SECOND_MS
from gpupool.domain.wire.readings import NodeReading

MAX_AHEAD_MS = 2 * SECOND_MS
MAX_BEHIND_MS = 15 * SECOND_MS
"""A reading may be this old on arrival without any clock being wrong."""
MAX_READING_MS = 10 * MINUTE_MS
"""A longer one spans a jump of the clock."""
MAX_SEAM_MS = SECOND_MS // 2
"""Readings that are no further apart follow on each other."""


class Lateness(NamedTuple):
    """Old readings and a slow clock look alike, until newer readings are just as late."""

    by_ms: int
    first_end_ms: int
    """By the node's clock, as is the next."""
    last_end_ms: int


class NodeClock(NamedTuple):
    offset_ms: int = 0
    """Added to the node's times."""
    until_ms: int = 0
    """Readings have been taken up to here, by the pool's clock."""
    lateness: Lateness | None = None


class Placed(NamedTuple):
    start_ms: int
    end_ms: int
    """It is shorter than the reading if that began in time that was already taken."""
    reading: NodeReading


def place(
    clock: NodeClock, readings: Sequence[NodeReading], has_more: bool, now_ms: int
) -> tuple[NodeClock, list[Placed]]:
    """Leaves out repeats, and readings whose time cannot be told."""
    if not readings:
        return clock, []
    offset_ms, lateness = clock.offset_ms, clock.lateness
    corrected_from = len(readings)
    if not has_more:
        offset_ms, lateness = _compare(clock, readings[-1].end_ms, now_ms)
        corrected_from = _since_last_jump(readings)
    placed, until_ms = [], clock.until_ms
    for position, reading in enumerate(readings):
        shift_ms = offset_ms if position >= corrected_from else clock.offset_ms
        start_ms, end_ms = max(reading.start_ms + shift_ms, until_ms), reading.end_ms + shift_ms
        is_repeat = offset_ms > clock.offset_ms and _was_seen(clock.lateness, reading)
        is_timeless = (lateness is not None and not clock.until_ms) or end_ms > now_ms + MAX_AHEAD_MS
        if start_ms < end_ms and _is_whole(reading) and not (is_repeat or is_timeless):
            placed.append(Placed(start_ms, end_ms, reading))
            until_ms = end_ms
    return NodeClock(offset_ms, until_ms, lateness), placed


def _compare(clock: NodeClock, end_ms: int, now_ms: int) -> tuple[int, Lateness | None]:
    """With no backlog, the newest reading should have ended a moment ago."""
    apart_ms, earlier = now_ms - end_ms, clock.lateness
    if _is_prompt(apart_ms - clock.offset_ms):
        return clock.offset_ms, None
    corrected_ms = 0 if _is_prompt(apart_ms) else apart_ms
    if apart_ms < clock.offset_ms:
        return corrected_ms, None
    if earlier is None or abs(apart_ms - earlier.by_ms) > MAX_BEHIND_MS:
        return clock.offset_ms, Lateness(apart_ms, end_ms, end_ms)
    if end_ms - earlier.first_end_ms <= MAX_BEHIND_MS:
        return clock.offset_ms, earlier._replace(last_end_ms=max(end_ms, earlier.last_end_ms))
    return corrected_ms, None


def _is_prompt(age_ms: int) -> bool:
    return -MAX_AHEAD_MS <= age_ms <= MAX_BEHIND_MS


def _is_whole(reading: NodeReading) -> bool:
    return reading.end_ms - reading.start_ms <= MAX_READING_MS


def _was_seen(lateness: Lateness | None, reading: NodeReading) -> bool:
    return lateness is not None and reading.end_ms <= lateness.last_end_ms


def _since_last_jump(readings: Sequence[NodeReading]) -> int:
    """The position from which the readings follow on each other."""
    position = len(readings) - 1
    while position and _is_whole(readings[position]):
        if abs(readings[position].start_ms - readings[position - 1].end_ms) > MAX_SEAM_MS:
            break
        position -= 1
    return position
