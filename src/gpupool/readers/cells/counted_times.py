"""Times that count days, hours or another unit from a trace's beginning."""

import re

import polars as pl

from gpupool.readers.cells.column import Column
from gpupool.readers.cells.durations import DAY_MS, UNITS_MS
from gpupool.readers.cells.numbers import numbers_among
from gpupool.readers.cells.times import Times, read_times

DATES_FROM = 10**7
"""As a date, 20260331 is the smallest number but for a spreadsheet's count of days."""
LONGEST_MS = 20 * 365 * DAY_MS


def unit_in(title: str) -> int | None:
    """The unit that ends a column's name, as in `window_start_s` or `Downtime (hours)`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", title)
    return UNITS_MS.get(words[-1].lower()) if words else None


def bare_numbers(column: Column) -> pl.Series | None:
    """None unless all that it holds is numbers."""
    first = str(column.values.first(ignore_nulls=True))
    if column.values.dtype.is_temporal() or ":" in first:
        return None
    numbers, others = numbers_among(column)
    return None if others.any() or not numbers.count() else numbers


def counted_times(column: Column, unit_ms: int) -> Times | None:
    """None for a column of dates, however they are written."""
    numbers = bare_numbers(column)
    if numbers is None or (numbers * unit_ms > LONGEST_MS).any():
        return None
    column.refuse(numbers < 0, "which is before the trace's beginning. Mend the cell")
    return Times(
        (numbers * unit_ms).round().cast(pl.Int64), pl.Series(dtype=pl.Int64).clear(len(numbers)), False
    )


def read_times_in(column: Column, unit_ms: int | None) -> Times:
    return (counted_times(column, unit_ms) if unit_ms else None) or read_times(column)
