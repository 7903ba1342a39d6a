"""A run's start and end in UTC, where clocks change."""

from collections.abc import Callable

import polars as pl

from gpupool.readers.cells.column import Reading, patched
from gpupool.readers.cells.durations import DAY_MS, HOUR_MS
from gpupool.readers.cells.times import Times

LengthsOf = Callable[[pl.Series], pl.Series]
"""From a mask to how long those runs took by the file's own account, or null."""

_WEEK_MS = 7 * DAY_MS
_FIRST_SUNDAY_MS = 3 * DAY_MS


def settled(
    start: Times, end: Times, lengths_of: LengthsOf, lines: pl.Series, reading: Reading, things: str = "jobs"
) -> tuple[pl.Series, pl.Series]:
    """`things` is what warnings call the rows."""
    if start.are_local and end.are_local and reading.options.zone.key == "UTC":
        return start.ms, _across_unnamed_changes(start.ms, end.ms, lengths_of, lines, reading, things)
    if not start.later_ms.count() and not end.later_ms.count():
        return start.ms, end.ms
    repeated = start.later_ms.is_not_null() | end.later_ms.is_not_null()
    starts, ends = (
        zip(times.ms.filter(repeated), times.later_ms.filter(repeated), strict=True) for times in (start, end)
    )
    lengths = lengths_of(repeated)
    reading.note(
        f"a clock change repeats the local start or end of {{{things}}}, and no column says how long they "
        "took. The earlier time was taken, which may be an hour off. Export times in UTC or with an offset",
        lines.filter(repeated).filter(lengths.is_null()),
    )
    periods = [_likeliest(*run) for run in zip(starts, ends, lengths, strict=True)]
    start_ms, end_ms = (pl.Series(some, dtype=pl.Int64) for some in zip(*periods, strict=True))
    return patched(start.ms, repeated, start_ms), patched(end.ms, repeated, end_ms)


def _likeliest(
    starts: tuple[int | None, int | None], ends: tuple[int | None, int | None], length: int | None
) -> tuple[int | None, int | None]:
    periods = [(start, end) for start in starts for end in ends if start is not None and end is not None]
    possible = [(start, end) for start, end in periods if start <= end]
    if not possible:
        return starts[0], ends[0]
    return possible[0] if length is None else min(possible, key=lambda one: abs(one[1] - one[0] - length))


def _across_unnamed_changes(
    start: pl.Series, end: pl.Series, lengths_of: LengthsOf, lines: pl.Series, reading: Reading, things: str
) -> pl.Series:
    """Local times that are read as UTC are an hour off across a clock change, which is early on a Sunday."""
    last_sunday = end - (end - _FIRST_SUNDAY_MS) % _WEEK_MS
    crossing = (start < last_sunday + 4 * HOUR_MS).fill_null(False)
    if not crossing.any():
        return end
    by_length, written = start.filter(crossing) + lengths_of(crossing), end.filter(crossing)
    off = ((by_length - written).abs() == HOUR_MS).fill_null(False)
    if not off.any():
        return end
    reading.note(
        f"start and end of {{{things}}} are an hour off the elapsed time, as across a clock change, so the "
        "elapsed time was taken. Give the file's time zone with --timezone",
        lines.filter(crossing).filter(off),
    )
    return patched(end, crossing, by_length.zip_with(off, written))
