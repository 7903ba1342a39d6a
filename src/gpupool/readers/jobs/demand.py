"""Runs from a table of demand: each row holds until its pool's next row, and the last for one more step."""

from collections.abc import Sequence

import polars as pl

from gpupool.readers.cells.column import Reading
from gpupool.readers.cells.converting import convert_table
from gpupool.readers.cells.times import read_times
from gpupool.readers.jobs.records import Records, note_by_file
from gpupool.readers.jobs.table_rows import BESIDE_USE, NAMES, gpu_keys, gpus_and_names, only_data
from gpupool.readers.jobs.vocabulary import Layout, chosen
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin
from gpupool.readers.tables.table import LINE, Table

_START, _LATER = pl.col("start_ms"), pl.col("later_ms")


def demand_records(table: Table, layout: Layout, options: ReadOptions, for_plan: bool = False) -> Records:
    """They have no end yet, since a pool's next row may be in another file."""
    wanted = chosen(layout, {*gpu_keys(layout), *NAMES, "time", *(BESIDE_USE if for_plan else ())})
    parts = convert_table(table, wanted, options, _convert)
    if not sum(part.height for part in parts):
        return Records(pl.DataFrame(), None)
    rows = pl.concat(parts)
    lines = rows.filter(pl.col("gpus").is_null())[LINE]
    table.origin.note_lines("counted nothing for {rows} with no number of GPUs", lines)
    return Records(through_clock_changes(rows, _series_keys(rows)), rows["gpus"].count() > 0)


def through_clock_changes(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """In the hour that a clock change repeats, the second pass begins where time seems to go back."""
    went_back = (_START.diff() <= 0).fill_null(False) & _LATER.is_not_null()
    second_pass = went_back.cum_max().over([*keys, _LATER // 86_400_000 // 30])
    if rows["later_ms"].count():
        rows = rows.with_columns(start_ms=pl.when(second_pass).then(_LATER).otherwise(_START))
    return rows.drop("later_ms")


def demand_runs(rows: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    """`rows` are those of all files. Each has its `pool`, and its position among `origins` in `file`.

    Rows without GPUs stay, since they too say what time was observed.
    """
    keys = _series_keys(rows)
    rows = rows.sort(*keys, "start_ms", "file", LINE)
    again = (_START.diff() == 0).over(keys).fill_null(False)
    conflicts = rows.filter(again & pl.col("gpus").ne_missing(pl.col("gpus").shift()))
    if conflicts.height:
        raise origins[conflicts["file"][0]].refusal(
            conflicts[LINE][0],
            "an earlier row gives this pool another number of GPUs at the same time. Delete one, or name "
            "the column that tells them apart with --map pool=COLUMN. Jobs need an end or a duration",
        )
    repeated = rows.filter(again)
    note_by_file("skipped {rows} with the same pool, time and GPUs as an earlier one", repeated, origins)
    rows = rows.filter(~again).with_columns(step=_START.diff().over(keys))
    step = pl.col("step").fill_null(pl.col("step").median().cast(pl.Int64))
    rows = rows.with_columns(end_ms=_START.shift(-1).over(keys).fill_null(_START + step))
    if rows["end_ms"].has_nulls():
        raise origins[rows["file"][0]].refusal(
            rows[LINE][0], "no pool has a second row, so nothing says how long this one holds. Add one"
        )
    return rows


def _convert(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    rows = only_data(rows, reading, "time")
    column = reading.column(rows, "time")
    times = read_times(column)
    column.refuse(times.ms.is_null(), "but every row of demand needs one. Fill it in, or delete the row")
    return gpus_and_names(rows, reading).with_columns(start_ms=times.ms, later_ms=times.later_ms)


def _series_keys(rows: pl.DataFrame) -> list[str]:
    return [key for key in (*NAMES, "gpu_type") if key in rows]
