"""One file's faults, or its start and end events."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec
import polars as pl

from gpupool.domain.instants import YEAR_1990_MS
from gpupool.ledger.periods import Period
from gpupool.readers.cells.column import Reading
from gpupool.readers.cells.converting import convert_table
from gpupool.readers.cells.counted_times import read_times_in, unit_in
from gpupool.readers.cells.durations import DAY_MS, SECOND_MS, read_durations
from gpupool.readers.cells.names import read_names
from gpupool.readers.faults.clock import unit_of
from gpupool.readers.faults.events import read_begins
from gpupool.readers.faults.slurm_events import only_faults
from gpupool.readers.jobs.gpus import read_optional_counts
from gpupool.readers.jobs.periods import settled
from gpupool.readers.jobs.table_rows import only_data
from gpupool.readers.jobs.vocabulary import Layout, chosen
from gpupool.readers.options import ReadOptions
from gpupool.readers.other_tables import is_slurm_events, unread
from gpupool.readers.tables.table import LINE, Table, in_one_batch, plain_name

_LONG_BEFORE_MS = 30 * DAY_MS
_MAINTENANCE = r"(?i)^((planned|scheduled)[ _-])?maint(enance)?\b"


class FaultRecords(NamedTuple):
    rows: pl.DataFrame
    """`LINE`, `node`, `gpus`, `cause`, and either `start_ms` and `end_ms`, or `at_ms` and `begins`."""
    span: Period | None


def fault_records(table: Table, layout: Layout, options: ReadOptions) -> FaultRecords:
    names, found = [plain_name(name) for name in table.names], layout.positions
    has_spans = "start" in found and ("end" in found or "duration" in found)
    is_slurm = has_spans and is_slurm_events(names)
    keys = {"node", "cause", "gpus", *(("start", "end", "duration") if has_spans else ("time", "event"))}
    wanted = chosen(layout, keys | {"state", "tres"} if is_slurm else keys)
    if "gpus" in found:
        table.origin.note("it has nodes and causes, and no job's id or user, so it was read as faults")
    elif has_spans and not is_slurm and "cause" not in found and unread(names):
        table.origin.note("it has no GPUs, so it was read as faults. If it has jobs, give --map gpus=COLUMN")
    # What a bare number counts shows only in the whole file.
    whole = replace(table, read=partial(in_one_batch, table.read))
    (rows,) = convert_table(whole, wanted, options, partial(_convert, is_slurm))
    if rows.is_empty():
        table.origin.note("it has no faults. Check the export's period")
        return FaultRecords(rows, None)
    return FaultRecords(rows.with_columns(is_slurm=is_slurm), _span(rows, is_slurm))


def _span(rows: pl.DataFrame, is_slurm: bool) -> Period:
    times = pl.concat(rows[key] for key in ("at_ms", "start_ms", "end_ms") if key in rows).drop_nulls().sort()
    first_ms = times[0]
    if "end_ms" in rows and rows["end_ms"].count():
        # An export also has the nodes that went down long before its period, and never came back.
        starts = rows["start_ms"]
        ended_from_ms = rows.select(pl.col("start_ms").filter(pl.col("end_ms").is_not_null()).min()).item()
        first_ms = starts.filter(starts >= ended_from_ms - (0 if is_slurm else _LONG_BEFORE_MS)).sort()[0]
    return Period(0 if first_ms < YEAR_1990_MS else first_ms, times[-1])


def _convert(is_slurm: bool, rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    rows = only_data(rows, reading, "start" if "start" in rows else "time")
    rows = rows.with_columns(
        node=read_names(rows["node"]).cast(pl.String),
        cause=read_names(rows["cause"], _in_words).cast(pl.String)
        if "cause" in rows
        else pl.lit(None, pl.String),
        gpus=read_optional_counts(reading.column(rows, "gpus"))
        if "gpus" in rows
        else pl.lit(None, pl.Float64),
    )
    if is_slurm:
        rows = only_faults(rows, reading)
    else:
        reading.note(
            "maintenance is the cause in {rows}, and counts as a fault. Delete such rows to leave it out",
            rows[LINE].filter(rows["cause"].str.contains(_MAINTENANCE)),
        )
    reading.column(rows, "node").refuse(rows["node"].is_null(), "but every fault needs its node. Fill it in")
    whose = rows.select(LINE, "node", "cause", pl.col("gpus").ceil().cast(pl.Int64))
    return whose.hstack(_spans(rows, reading) if "start" in rows else _events(rows, reading))


def _spans(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    columns = [reading.column(rows, key) for key in ("start", "end") if key in rows]
    unit_ms = unit_of(columns)
    start, *end = (read_times_in(column, unit_in(column.title) or unit_ms) for column in columns)
    columns[0].refuse(start.ms.is_null(), "but every fault needs a start. Fill it in, or delete the row")

    def lengths_of(mask: pl.Series) -> pl.Series:
        if "duration" not in rows:
            return pl.Series(dtype=pl.Int64).clear(int(mask.sum()))
        column = reading.column(rows, "duration")
        is_counted = (start.ms < YEAR_1990_MS).all()
        return read_durations(
            column.only(mask), unit_in(column.title) or (is_counted and unit_ms) or SECOND_MS
        )

    if not end:
        lengths = lengths_of(start.ms.is_not_null())
        return pl.DataFrame({"start_ms": start.ms, "end_ms": start.ms + lengths})
    start_ms, end_ms = settled(start, end[0], lengths_of, rows[LINE], reading, "rows")
    columns[1].refuse(
        end_ms < start_ms, "which is before the fault's start. Mend it, or check --timezone and --date-order"
    )
    return pl.DataFrame({"start_ms": start_ms, "end_ms": end_ms})


def _events(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    column = reading.column(rows, "time")
    at_ms = read_times_in(column, unit_of([column])).ms
    column.refuse(at_ms.is_null(), "but every event needs a time. Fill it in, or delete the row")
    return pl.DataFrame({"at_ms": at_ms, "begins": read_begins(reading.column(rows, "event"))})


def _in_words(cause: str) -> str:
    """JSON may give a cause as an object, such as a level, a class and a description."""
    try:
        return ": ".join(str(part) for part in msgspec.json.decode(cause, type=dict).values() if part)
    except (msgspec.DecodeError, RecursionError):
        return cause
