"""What a replay needs to know of a job, beyond the GPUs that it held."""

from dataclasses import replace

import polars as pl

from gpupool.readers.cells.column import Column, Reading
from gpupool.readers.cells.durations import read_durations
from gpupool.readers.cells.names import read_names
from gpupool.readers.cells.times import read_times
from gpupool.readers.jobs.gpus import read_optional_counts
from gpupool.readers.jobs.vocabulary import unit_ms
from gpupool.readers.tables.table import LINE, plain_name

QUEUEING = ("eligible_ms", "queued_ms", "priority", "time_limit_ms", "nodes")
"""Each is there if the file has it. `queued_ms` is the submission, which is not after the start."""


def sacct_queueing(rows: pl.DataFrame, start_ms: pl.Series, reading: Reading) -> list[pl.Series]:
    text = rows["tres"].cast(pl.String)
    nodes = text.str.extract(r"(?i)(?:^|,)\s*node=([0-9]{1,7})\s*(?:,|$)").cast(pl.Int64)
    if "nodes" in rows:
        nodes = nodes.fill_null(rows["nodes"].cast(pl.Int64, strict=False))
    columns = [nodes.alias("nodes"), *_priority_and_limit(rows, reading)]
    for key, name in (("submit", "queued_ms"), ("eligible", "eligible_ms")):
        if key in rows:
            columns.append(_not_after(start_ms, reading.column(rows, key))[0].alias(name))
    return columns


def table_queueing(rows: pl.DataFrame, start_ms: pl.Series, reading: Reading) -> list[pl.Series]:
    columns = _priority_and_limit(rows, reading)
    if "nodes" in rows:
        columns.append(
            read_optional_counts(reading.column(rows, "nodes")).ceil().cast(pl.Int64).alias("nodes")
        )
    if "submit" in rows:
        queued_ms, is_late = _not_after(start_ms, reading.column(rows, "submit"))
        reading.note(
            "took {jobs} with a submission after the start not to have waited. Check that both are in one "
            "time zone",
            rows[LINE].filter(is_late),
        )
        columns.append(queued_ms.alias("queued_ms"))
    if "time_limit" in rows and plain_name(title := reading.titles["time_limit"]) == "timelimit":
        is_bare = rows["time_limit"].cast(pl.Float64, strict=False).is_not_null()
        reading.note(
            f"read {title} as minutes, as Slurm does, for {{jobs}}. For seconds, name it time_limit_s",
            rows[LINE].filter(is_bare),
        )
    return columns


def read_limits(column: Column) -> pl.Series:
    if column.values.dtype == pl.Duration:
        return read_durations(column)
    text = column.values.cast(pl.String)
    # UNLIMITED, Partition_Limit and the like.
    written = pl.select(pl.when(text.str.contains(r"^\s*(?:[0-9]|PT?[0-9]).*[^+]$|^[0-9]$")).then(text))
    return read_durations(replace(column, values=written.to_series()), unit_ms(column.title))


def _priority_and_limit(rows: pl.DataFrame, reading: Reading) -> list[pl.Series]:
    columns = [read_names(rows["priority"])] if "priority" in rows else []
    if key := next((key for key in ("time_limit", "limit") if key in rows), None):
        columns.append(read_limits(reading.column(rows, key)).replace(0, None).alias("time_limit_ms"))
    return columns


def _not_after(start_ms: pl.Series, column: Column) -> tuple[pl.Series, pl.Series]:
    """The times, and which of them were after the start."""
    times = read_times(column)
    # Of the two passes through an hour that a clock change repeats, the shorter wait is the likelier.
    ms = times.later_ms.zip_with((times.later_ms <= start_ms).fill_null(False), times.ms)
    is_late = (ms > start_ms).fill_null(False)
    return start_ms.zip_with(is_late, ms), is_late
