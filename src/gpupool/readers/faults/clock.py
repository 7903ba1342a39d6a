"""The unit of a fault file's times, where they are bare numbers. Published traces count days."""

from collections.abc import Sequence

import polars as pl

from gpupool.readers.cells.column import Column
from gpupool.readers.cells.counted_times import DATES_FROM, LONGEST_MS, bare_numbers, unit_in
from gpupool.readers.cells.durations import DAY_MS, SECOND_MS, UNITS_MS
from gpupool.readers.cells.times import SERIAL_DAYS

_MOST_DAYS = 3_660
"""As seconds that is an hour, which is no record of faults."""
_FEWEST_SECONDS = 7 * 86_400
"""As minutes that is more than a year."""
_FIX = "If that is wrong, give --time-unit"


def unit_of(columns: Sequence[Column]) -> int | None:
    """For all of a file's columns of times, with all their rows. None leaves them to be read as dates."""
    reading = columns[0].reading
    if named := next(filter(None, (unit_in(column.title) for column in columns)), None):
        return named
    counted = [(column, numbers) for column in columns if (numbers := bare_numbers(column)) is not None]
    if not counted:
        return None
    numbers = pl.concat(numbers for _, numbers in counted).drop_nulls()
    if (numbers.filter(numbers != 0) >= DATES_FROM).all():
        return None
    if given := reading.options.time_unit:
        for column, own in counted:
            column.refuse(
                own * UNITS_MS[given] > LONGEST_MS,
                f"which with --time-unit {given} is more than 20 years. Give another unit, or put this "
                f"file's own in the column's name, as in {column.title}_s",
            )
        return UNITS_MS[given]
    if numbers.is_between(*SERIAL_DAYS).all():
        return None
    if (numbers <= _MOST_DAYS).all() and (numbers != numbers.floor()).any():
        reading.count(f"its times have no unit, and were read as days from its beginning. {_FIX}", 1)
        return DAY_MS
    if (numbers >= _FEWEST_SECONDS).any():
        reading.count(f"its times have no unit, and were read as seconds from its beginning. {_FIX}", 1)
        return SECOND_MS
    column, own = counted[0]
    raise column.refusal(
        own.is_not_null(),
        "which is ambiguous: it may count seconds, minutes, hours or days. Say which, with --time-unit s, "
        f"min, h or d, or in the column's name, as in {column.title}_hours",
    )
