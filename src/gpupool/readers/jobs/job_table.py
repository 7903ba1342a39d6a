"""Runs from a table with one job in each row."""

from collections.abc import Collection
from functools import partial

import polars as pl

from gpupool.domain.instants import is_dated
from gpupool.domain.units import DAY_MS
from gpupool.ledger.periods import Period
from gpupool.readers.cells.column import Reading
from gpupool.readers.cells.converting import convert_table
from gpupool.readers.cells.durations import read_durations
from gpupool.readers.cells.names import read_names
from gpupool.readers.cells.times import read_times
from gpupool.readers.jobs.exported_span import exported_span
from gpupool.readers.jobs.pending import pending_among, pending_jobs
from gpupool.readers.jobs.periods import settled
from gpupool.readers.jobs.queueing import table_queueing
from gpupool.readers.jobs.records import ALIVE, Records, Status, hashed, lost_to, read_states
from gpupool.readers.jobs.table_rows import gpu_keys, gpus_and_names, only_data
from gpupool.readers.jobs.vocabulary import Layout, chosen, unit_ms
from gpupool.readers.options import ReadOptions
from gpupool.readers.tables.table import LINE, Table

_FOR_PLAN = {"submit", "nodes", "priority", "time_limit"}
_OVER = (
    *("completed", "complete", "succeeded", "success", "finished", "done", "pass", "passed"),
    *("failed", "error", "timeout", "out_of_memory", "node_fail", "preempted", "evicted", "requeued"),
    *("cancelled", "canceled", "killed", "terminated", "aborted"),
)


def job_records(
    table: Table, layout: Layout, options: ReadOptions, labels: Collection[str], for_plan: bool = False
) -> Records:
    keys = {*gpu_keys(layout), *labels, "id", "pool", "user", "node", "start", "end", "duration", "state"}
    wanted = chosen(layout, keys | _FOR_PLAN if for_plan else keys)
    has_start = "start" in wanted or {"end", "duration"} <= wanted.keys()
    if not has_start:
        wanted.pop("submit", None)
        stand_in = "submit" if "submit" in layout.positions else "time"
        wanted["start"] = layout.positions[stand_in]
        if stand_in == "submit":
            waiting = ", so time spent waiting counts as GPU time" if "end" in wanted else ""
            table.origin.note(f"it has no start times. Each job was taken to start when submitted{waiting}")
    parts = convert_table(table, wanted, options, partial(_convert, for_plan))
    if not sum(part.height for part in parts):
        return Records(pl.DataFrame(), None)
    rows = pl.concat(parts)
    first_ms, latest_ms = rows.select(
        pl.min("start_ms"), latest_ms=pl.max_horizontal(pl.max("start_ms"), pl.max("end_ms"))
    ).row(0)
    span = None if first_ms is None else Period(first_ms, latest_ms)
    is_over = pl.col("state").is_in(_OVER).fill_null(False) if "state" in rows else pl.lit(False)
    tracks_gpus = rows["gpus"].count() > 0
    pending = None
    if for_plan:
        first_end_ms = rows.select(pl.min("end_ms")).item()
        # A trace of submissions has every job from its start on.
        if span and has_start and is_dated(span.start_ms) and (first_end_ms or 0) > span.start_ms + DAY_MS:
            span = exported_span(span, first_end_ms, rows.height, table.origin, options.zone)
        rows = rows.with_columns(has_start=has_start)
        if not has_start:
            rows = rows.with_columns(queued_ms="start_ms")
        is_pending = pending_among(rows, has_start) & rows["gpus"].ne_missing(0)
        pending, rows = pending_jobs(rows.filter(is_pending)), rows.filter(~is_pending)
    for cause, skipped in (
        ("with no number of GPUs, so their GPU-hours are unknown", pl.col("gpus").is_null()),
        ("without GPUs", pl.col("gpus") == 0),
        ("with GPUs but no start", pl.col("start_ms").is_null()),
        ("with no duration", pl.col("end_ms").is_null() & pl.lit("end" not in wanted)),
        ("with no end, although their state says that they are over", pl.col("end_ms").is_null() & is_over),
    ):
        table.origin.note_lines(f"skipped {{jobs}} {cause}", rows.filter(skipped)[LINE])
        rows = rows.filter(~skipped)
    if "state" in rows and "lost_to" in labels:
        rows = rows.with_columns(lost_to=lost_to(rows["state"]))
    rows = rows.drop("state", strict=False).with_columns(pl.col("end_ms").fill_null(latest_ms or 0))
    return Records(rows, tracks_gpus, span, pending)


def _convert(for_plan: bool, rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    rows = only_data(rows, reading, "start" if "start" in rows else "end")
    jobs = gpus_and_names(rows, reading).hstack(_periods(rows, reading))
    if "id" in rows:
        ids = rows["id"].cast(pl.String).str.strip_chars().str.strip_suffix(".0")
        jobs = jobs.with_columns(id=hashed(ids.replace(["", "-", "n/a", "N/A", "None", "null", "NaN"], None)))
    if "state" in rows:
        is_alive = pl.col("state").is_in(ALIVE).fill_null(False)
        jobs = jobs.with_columns(state=read_states(rows["state"]))
        jobs = jobs.with_columns(final_ms=pl.when(~is_alive).then("final_ms"))
    if "node" in rows:
        jobs = jobs.with_columns(node=read_names(rows["node"]))
    return jobs.hstack(table_queueing(rows, jobs["start_ms"], reading)) if for_plan else jobs


def _periods(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    times = {key: read_times(reading.column(rows, key)) for key in ("start", "end") if key in rows}
    lengths_of = partial(_lengths, rows, reading)
    if len(times) == 2:
        began_ms = times["start"].ms
        start_ms, end_ms = settled(times["start"], times["end"], lengths_of, rows[LINE], reading)
        reading.column(rows, "end").refuse(
            end_ms < start_ms,
            "which is before the job's start. Mend it, or check --timezone and --date-order",
        )
        final_ms, is_running = end_ms, end_ms.is_null()
        if is_running.any():
            end_ms = end_ms.clone().scatter(
                is_running.arg_true(), start_ms.filter(is_running) + lengths_of(is_running)
            )
            is_running = end_ms.is_null()
    else:
        (key, known), lengths = *times.items(), lengths_of(pl.repeat(True, rows.height, eager=True))
        start_ms, end_ms = (
            (known.ms, known.ms + lengths) if key == "start" else (known.ms - lengths, known.ms)
        )
        began_ms, final_ms, is_running = start_ms, end_ms, end_ms.is_null()
        reading.note(
            "a clock change repeats the local time of {jobs}. The earlier one was taken",
            rows[LINE].filter(known.later_ms.is_not_null()),
        )
    status = is_running.cast(pl.UInt8) * Status.RUNNING.value
    times_ms = {"start_ms": start_ms, "began_ms": began_ms, "end_ms": end_ms, "final_ms": final_ms}
    return pl.DataFrame({**times_ms, "status": status})


def _lengths(rows: pl.DataFrame, reading: Reading, mask: pl.Series) -> pl.Series:
    if "duration" not in rows:
        return pl.Series(dtype=pl.Int64).clear(int(mask.sum()))
    column = reading.column(rows, "duration")
    return read_durations(column.only(mask), unit_ms(column.title))
