"""Lengths of time: a number, a clock such as `1-02:30:00`, or words such as `2h 30m`."""

import re

import polars as pl

from gpupool.readers.cells.column import Column, patched
from gpupool.readers.cells.numbers import numbers_among

SECOND_MS, MINUTE_MS, HOUR_MS, DAY_MS = 1000, 60_000, 3_600_000, 86_400_000
UNITS_MS = {
    **dict.fromkeys(("ms", "millis", "milliseconds"), 1),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), SECOND_MS),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE_MS),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR_MS),
    **dict.fromkeys(("d", "day", "days"), DAY_MS),
}
_LONGEST_MS = 100 * 365 * DAY_MS
_CLOCK = r"^(?:(?<d>[0-9]+)(?:-|\.| days?,? ))?(?<h>[0-9]+):(?<m>[0-5][0-9]):(?<s>[0-5][0-9](?:\.[0-9]+)?)$"
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]+)[, ]*")


def read_durations(column: Column, unit_ms: int = SECOND_MS) -> pl.Series:
    """Milliseconds. `unit_ms` is that of a bare number."""
    if column.values.dtype == pl.Duration:
        lengths = column.values.dt.total_milliseconds().cast(pl.Float64)
    else:
        lengths = _of_text(column, unit_ms)
    column.refuse(~lengths.is_between(0, _LONGEST_MS), "which is below 0 or above 100 years. Mend the cell")
    return lengths.round().cast(pl.Int64)


def _of_text(column: Column, unit_ms: int) -> pl.Series:
    if ":" in str(column.values.first(ignore_nulls=True)):
        lengths = _clocks(column.values)
        if lengths.null_count() == column.values.null_count():
            return lengths
    return _of_any_spelling(column, unit_ms)


def _of_any_spelling(column: Column, unit_ms: int) -> pl.Series:
    numbers, others = numbers_among(column)
    if not others.any():
        return numbers * unit_ms
    rest = column.only(others)
    text = rest.tidied()
    lengths = _clocks(text)
    worded = {one: _words(one) for one in text.filter(lengths.is_null()).unique()}
    if worded:
        lengths = lengths.fill_null(text.replace_strict(worded, default=None, return_dtype=pl.Float64))
    rest.refuse(
        lengths.is_null() & text.str.contains(r"^[0-9]+:[0-9]+$"),
        "which is ambiguous: it may be hours and minutes, or minutes and seconds. Write it like 01:30:00",
    )
    rest.refuse(lengths.is_null(), "which is not a length of time. Write it like 5400, 01:30:00 or 1h30m")
    return patched(numbers * unit_ms, others, lengths)


def _clocks(text: pl.Series) -> pl.Series:
    parts = text.str.extract_groups(_CLOCK).struct.unnest().cast(pl.Float64)
    hours = parts["d"].fill_null(0) * 24 + parts["h"]
    return hours * HOUR_MS + parts["m"] * MINUTE_MS + parts["s"] * SECOND_MS


def _words(text: str) -> float | None:
    if len(text) > 100:
        return None
    # ISO 8601's P1DT2H30M. An M before the T would be months.
    text = re.sub(r"^p([0-9]+d)?(?:t|$)", r"\1", text)
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in UNITS_MS for _, unit in parts):
        return None
    return sum(float(amount) * UNITS_MS[unit] for amount, unit in parts)
