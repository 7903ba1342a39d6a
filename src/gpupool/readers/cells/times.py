"""Points in time, as milliseconds in UTC."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from gpupool.domain.instants import YEAR_1990_MS, to_ms
from gpupool.readers.cells.column import Column, patched
from gpupool.readers.cells.dates import read_days
from gpupool.readers.cells.durations import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.readers.cells.numbers import numbers_among
from gpupool.readers.tables.table import plain_name

_PLAIN_FORMATS = {"T": "%Y-%m-%dT%H:%M:%S", " ": "%Y-%m-%d %H:%M:%S"}
_MOMENT = (
    r"^(?<date>.{6,40}?)(?:(?:t|,? +(?:at )?|[_-])(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?:(?<half>[ap])\.?m\.?)? ?(?<utc>z|utc|gmt)?"
    r"(?:(?<sign>[+-])(?<hours>[01]?[0-9]):?(?<minutes>[0-5][0-9])?(?: utc)?)?)?$"
)
_END_MS = to_ms(datetime(2200, 1, 1, tzinfo=UTC))
_EPOCH_SECONDS = (10**8, _END_MS // 1000)
SERIAL_DAYS = (40_000, 55_000)
"""A spreadsheet's numbers for the years 2009 to 2050."""
_SERIAL_OF_1970 = 25_569
_SLURM_NOTHING = ("Unknown", "None")


class Times(NamedTuple):
    ms: pl.Series
    """The first of the two, for a local time that a clock change repeats."""
    later_ms: pl.Series
    """The second of the two, and null for all other times."""
    are_local: bool


def read_times(column: Column) -> Times:
    values = column.values
    if isinstance(values.dtype, pl.Datetime):
        ms = values.dt.epoch("ms")
        times = _in_utc(ms) if values.dtype.time_zone else _from_local(column, ms)
    elif (plain := _plainly_written(column)) is not None:
        times = plain
    else:
        times = _of_any_spelling(column)
    times = times._replace(ms=_without_zeros(times.ms))
    column.refuse(~times.ms.is_between(0, _END_MS), "which is outside the years 1970 to 2199. Mend the cell")
    return times


def _without_zeros(ms: pl.Series) -> pl.Series:
    """Among real dates, 0 or the first day of 1970 is how many systems write that there is none."""
    is_zero = ms.abs() < DAY_MS
    if not is_zero.any() or is_zero.all() or (ms.filter(~is_zero) < YEAR_1990_MS).any():
        return ms
    return pl.select(pl.when(~is_zero).then(ms)).to_series()


def _plainly_written(column: Column) -> Times | None:
    """The quick way, for a column that is all as sacct writes it."""
    values = column.values
    if values.dtype != pl.String or _counts_ms(column):
        return None
    sample = next((one for one in values.head(50) if one and one[0].isdigit()), "")
    if sample.isdigit():
        read = values.cast(pl.Int64, strict=False)
        if not read.is_between(*_EPOCH_SECONDS).all():
            return None
    elif layout := _PLAIN_FORMATS.get(sample[10:11]):
        read = values.str.to_datetime(layout, time_unit="ms", strict=False, cache=False).to_physical()
        if not read.is_between(0, _END_MS).all():
            return None
    else:
        return None
    if (
        read.null_count() > values.null_count()
        and not values.filter(read.is_null()).is_in(_SLURM_NOTHING).all()
    ):
        return None
    if sample.isdigit():
        column.reading.habits.counts_seconds = True
        return _in_utc(read * SECOND_MS)
    return _from_local(column, read)


def _of_any_spelling(column: Column) -> Times:
    numbers, written = numbers_among(column)
    counted, local = _from_numbers(column, numbers)
    if written.any():
        clock, offset = _from_words(column.only(written))
        counted, local = (
            patched(counted, written, clock - offset),
            patched(local, written, _unless(offset, clock)),
        )
    if local.null_count() == len(local):
        return _in_utc(counted)
    times = _from_local(column, local)
    return times._replace(ms=times.ms.fill_null(counted))


def _from_numbers(column: Column, numbers: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Those in UTC, and those on the local clock."""
    reading, nothing = column.reading, _nulls(len(numbers))
    if numbers.null_count() == len(numbers):
        return nothing, nothing
    if _counts_ms(column):
        return numbers.clip(-1, _END_MS + 1).round().cast(pl.Int64), nothing
    digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
    compact = digits.str.pad_end(14, "0").str.to_datetime("%Y%m%d%H%M%S", time_unit="ms", strict=False)
    are_serial = numbers.is_between(*SERIAL_DAYS).all()
    are_compact = digits.str.contains(r"^20[0-9]{6}([0-9]{6})?$").all() and compact.count() == numbers.count()
    if not (are_serial or are_compact):
        reading.habits.counts_seconds = True
    elif reading.can_decide() and not reading.habits.counts_seconds:
        if are_compact:
            return nothing, compact.to_physical()
        reading.count("read times such as 46083.5 as a spreadsheet's count of days", 1)
        return nothing, ((numbers - _SERIAL_OF_1970) * (DAY_MS / SECOND_MS)).round().cast(
            pl.Int64
        ) * SECOND_MS
    number = pl.lit(numbers)
    scale = pl.when(number < 1e11).then(1e3).when(number < 1e14).then(1).when(number < 1e17).then(1e-3)
    ms = (number * scale.otherwise(1e-6)).clip(-1, _END_MS + 1).round().cast(pl.Int64)
    return pl.select(ms).to_series(), nothing


def _counts_ms(column: Column) -> bool:
    """Counted from a trace's beginning, milliseconds would pass for seconds."""
    return plain_name(column.title).endswith("ms")


def _from_words(column: Column) -> tuple[pl.Series, pl.Series]:
    """What the clock shows, and its offset from UTC where one is given."""
    parts = column.tidied().str.extract_groups(_MOMENT).struct.unnest()
    hour, minute, hours, minutes = (
        pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "hours", "minutes")
    )
    half, sign = pl.col("half"), pl.col("sign")
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    full_hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + (half == "p") * 12)
    read = parts.select(
        clock=pl.when(hour <= pl.when(half.is_null()).then(24).otherwise(12)).then(
            full_hour * HOUR_MS + minute * MINUTE_MS + (second * SECOND_MS).round().cast(pl.Int64)
        ),
        offset=pl.when(sign.is_not_null() | pl.col("utc").is_not_null()).then(
            (hours * HOUR_MS + minutes * MINUTE_MS) * pl.when(sign == "-").then(-1).otherwise(1)
        ),
    )
    clock = read_days(column, parts["date"]) * DAY_MS + read["clock"]
    column.refuse(
        clock.is_null(),
        "which is not a date and time. Write it like 2026-03-31T14:30:00, or with +02:00 after it",
    )
    return clock, read["offset"]


def _from_local(column: Column, clock: pl.Series) -> Times:
    zone = column.reading.options.zone
    if "utc" in plain_name(column.title):
        return _in_utc(clock)
    if zone.key == "UTC":
        return Times(clock, _nulls(len(clock)), True)
    ms = _nulls(len(clock))
    if zone.key and _polars_knows(zone.key):
        local = clock.cast(pl.Datetime("ms"))
        ms = local.dt.replace_time_zone(zone.key, ambiguous="null", non_existent="null").to_physical()
    odd = ms.is_null() & clock.is_not_null()
    if not odd.any():
        return Times(ms, _nulls(len(clock)), True)
    first, second = (
        pl.Series([_to_utc(one, zone, fold) for one in clock.filter(odd)], dtype=pl.Int64) for fold in (0, 1)
    )
    column.reading.note(
        f"the clocks of {zone.key} skip {{times}} in this file. Check that it is the file's time zone",
        column.lines.filter(odd).filter(second < first),
    )
    later = pl.select(pl.when(second > first).then(second)).to_series()
    return Times(patched(ms, odd, first), patched(_nulls(len(clock)), odd, later), True)


def _polars_knows(zone: str) -> bool:
    try:
        pl.Series([0], dtype=pl.Datetime("ms")).dt.replace_time_zone(zone)
    except pl.exceptions.PolarsError:
        return False
    return True


def _to_utc(clock_ms: int, zone: ZoneInfo, fold: int) -> int:
    moment = datetime(1970, 1, 1, tzinfo=zone) + timedelta(
        milliseconds=min(max(clock_ms, -DAY_MS), 2 * _END_MS)
    )
    return to_ms(moment.replace(fold=fold))


def _in_utc(ms: pl.Series) -> Times:
    return Times(ms, _nulls(len(ms)), False)


def _nulls(count: int) -> pl.Series:
    return pl.Series([None], dtype=pl.Int64).new_from_index(0, count)


def _unless(present: pl.Series, values: pl.Series) -> pl.Series:
    return pl.select(pl.when(present.is_null()).then(values)).to_series()
