"""Where on the plan's clock each pool's record goes, and whether it is repeated to cover all of it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from gpupool.domain.instants import is_dated
from gpupool.domain.units import DAY_MS, WEEK_MS
from gpupool.ledger.periods import Period
from gpupool.planner.evidence import Kind

ENOUGH_COVER = 0.9
"""A record that covers this share of the plan's time is not repeated."""
_SLACK = 0.02
"""A week's record seldom begins and ends on the minute."""


class Record(NamedTuple):
    span: Period
    kinds: Collection[Kind]


class Placing(NamedTuple):
    span: Period
    """After the shift."""
    shift_ms: int
    step_ms: int | None = None
    """The shift is a whole number of these. None where starts were simply put together."""
    repeat_ms: int | None = None


def place(records: Mapping[str, Record]) -> tuple[Period, dict[str, Placing]]:
    """The longest record stays where it is, and so does every other that was made beside it.

    Records of different times are laid over it: left apart, their peaks would never meet, and sharing
    would seem to save what it does not.
    """
    longest = max(
        (record.span for record in records.values()),
        key=lambda span: (_length(span), is_dated(span.start_ms)),
    )
    placings = {pool: _shifted(record.span, longest) for pool, record in records.items()}
    whole = [one.span for one in placings.values() if not _comes_round(one)]
    window = Period(min(span.start_ms for span in whole), max(span.end_ms for span in whole))
    for pool, placing in placings.items():
        is_short = _overlap(placing.span, window) < ENOUGH_COVER * _length(window)
        if _comes_round(placing) and _overlap(placing.span, window) < _length(placing.span):
            is_short = True
        if is_short and _may_repeat(records[pool], placing):
            placings[pool] = placing._replace(repeat_ms=_repeat_ms(_length(placing.span)))
    return window, placings


def _shifted(span: Period, longest: Period) -> Placing:
    offset_ms = longest.start_ms - span.start_ms
    if is_dated(span.start_ms) == is_dated(longest.start_ms):
        if 2 * _overlap(span, longest) >= _length(span):
            return Placing(span, 0)
        apart_ms = max(span.start_ms - longest.end_ms, longest.start_ms - span.end_ms)
        if _length(span) < DAY_MS and apart_ms < WEEK_MS:
            return Placing(span, 0)
        for step_ms in (WEEK_MS, DAY_MS):
            shifts = (offset_ms // step_ms * step_ms, -(-offset_ms // step_ms) * step_ms)
            options = (Placing(_moved(span, shift_ms), shift_ms, step_ms) for shift_ms in shifts)
            best = max(options, key=lambda one: _overlap(one.span, longest))
            if _overlap(best.span, longest) >= (1 - _SLACK) * _length(span) or _comes_round(best):
                return best
    return Placing(_moved(span, offset_ms), offset_ms)


def _comes_round(placing: Placing) -> bool:
    """A moved record of whole weeks or days loses nothing at the plan's edge: it returns at the other."""
    if not placing.shift_ms or placing.step_ms is None:
        return False
    steps = _length(placing.span) / placing.step_ms
    return round(steps) >= 1 and abs(steps - round(steps)) <= _SLACK


def _may_repeat(record: Record, placing: Placing) -> bool:
    """Beside other records of the same time, a file without jobs may only mean that there were none."""
    if not _length(record.span):
        return False
    if placing.shift_ms or set(record.kinds) == {"requests"}:
        return True
    return "jobs" not in record.kinds and "ledger" not in record.kinds and _length(record.span) >= DAY_MS


def _repeat_ms(length_ms: int) -> int:
    """Whole weeks or days where it has them, so that weekends and nights stay in their places."""
    for step_ms in (WEEK_MS, DAY_MS):
        if steps := int(length_ms / step_ms + _SLACK):
            return steps * step_ms
    return length_ms


def _moved(span: Period, shift_ms: int) -> Period:
    return Period(span.start_ms + shift_ms, span.end_ms + shift_ms)


def _length(span: Period) -> int:
    return span.end_ms - span.start_ms


def _overlap(one: Period, other: Period) -> int:
    return max(0, min(one.end_ms, other.end_ms) - max(one.start_ms, other.start_ms))
