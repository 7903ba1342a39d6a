"""Runs from sacct's records. A job is billed what was allocated, from its start to its end, as in sreport."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple, cast

import polars as pl

from gpupool.ledger.periods import Period
from gpupool.readers.cells.column import Reading, patched
from gpupool.readers.cells.converting import convert_table
from gpupool.readers.cells.durations import DAY_MS, read_durations
from gpupool.readers.cells.names import read_names
from gpupool.readers.cells.times import Times, read_times
from gpupool.readers.jobs.exported_span import exported_span
from gpupool.readers.jobs.gpus import read_tres
from gpupool.readers.jobs.pending import may_want_gpus, pending_among, pending_jobs
from gpupool.readers.jobs.periods import settled
from gpupool.readers.jobs.queueing import read_limits, sacct_queueing
from gpupool.readers.jobs.records import ALIVE, Records, Status, hashed, lost_to, read_states
from gpupool.readers.jobs.vocabulary import Layout, chosen
from gpupool.readers.options import ReadOptions
from gpupool.readers.sacct_command import SACCT_COMMAND
from gpupool.readers.tables.table import LINE, Table, plain_name

_ALWAYS = (
    *("tres", "id", "raw_id", "submit", "start", "end", "duration", "suspended", "limit", "state"),
    *("pool", "user", "gres"),
)
_FOR_PLAN = ("eligible", "nodes", "priority", "time_limit", "asked")
_NAMES = ("pool", "project", "team", "user", "workload")
_OVERRUN_MS = DAY_MS
"""How far past its time limit a job can be, and still be believed."""
_LONGEST_WITHOUT_LIMIT_MS = 365 * DAY_MS


class _Part(NamedTuple):
    rows: pl.DataFrame
    jobs: int
    names_gpus: bool
    latest_ms: int
    first_start_ms: int | None
    first_end_ms: int | None
    pending: pl.DataFrame | None


def sacct_records(
    table: Table,
    layout: Layout,
    options: ReadOptions,
    labels: Collection[str],
    is_alone: bool,
    for_plan: bool = False,
) -> Records:
    wanted = chosen(layout, {*_ALWAYS, *labels, *(_FOR_PLAN if for_plan else ())})
    if is_alone and "id" in wanted:
        wanted.pop("raw_id", None)
    parts = convert_table(table, wanted, options, partial(_convert, labels, for_plan))
    if not any(part.jobs for part in parts):
        return Records(pl.DataFrame(), None)
    tracks_gpus = any(part.names_gpus for part in parts)
    if not tracks_gpus:
        table.origin.note(
            f"no job has gres/gpu in {table.names[wanted['tres']]}, so its GPU-hours are unknown. If the "
            "cluster has GPUs, Slurm does not record them: add gres/gpu to AccountingStorageTRES in "
            "slurm.conf and restart slurmctld. Only jobs that start after that are recorded"
        )
    elif plain_name(table.names[wanted["tres"]]) == "reqtres":
        table.origin.note(
            "it has no AllocTRES, so the GPUs asked for were counted. That misses --exclusive jobs. "
            "Add AllocTRES to sacct's --format"
        )
    latest_ms = max(part.latest_ms for part in parts)
    rows = pl.concat(part.rows for part in parts)
    if rows["end_ms"].has_nulls():
        rows = rows.with_columns(pl.col("end_ms").fill_null(latest_ms))
    pending = pl.concat(part.pending for part in parts if part.pending is not None) if for_plan else None
    return Records(rows, tracks_gpus, _span(parts, latest_ms, table, options), pending)


def _span(parts: Sequence[_Part], latest_ms: int, table: Table, options: ReadOptions) -> Period | None:
    starts = [part.first_start_ms for part in parts if part.first_start_ms is not None]
    if not starts:
        return None
    first_end_ms = min((part.first_end_ms for part in parts if part.first_end_ms), default=min(starts))
    whole, jobs = Period(min(starts), latest_ms), sum(part.jobs for part in parts)
    return exported_span(whole, first_end_ms, jobs, table.origin, options.zone)


def _convert(labels: Collection[str], for_plan: bool, rows: pl.DataFrame, reading: Reading) -> _Part:
    rows = _without_steps(rows, reading)
    _check_widths(rows, reading)
    if "gres" in rows:
        tres, gres = (pl.col(key).cast(pl.String) for key in ("tres", "gres"))
        is_only_there = gres.str.contains("gpu") & tres.str.contains("gres/gpu").ne_missing(True)
        rows = rows.with_columns(tres=pl.when(is_only_there).then(gres).otherwise(tres))
    held = read_tres(reading.column(rows, "tres"))
    jobs = _periods(rows, reading)
    latest_ms = max(cast(int, jobs[name].max() or 0) for name in jobs.columns if name.endswith("_ms"))
    first_start_ms, first_end_ms = jobs.select(pl.min("start_ms"), pl.min("end_ms")).row(0)
    for key in {"id", "raw_id"} & {*rows.columns}:
        jobs = jobs.with_columns(hashed(rows[key].cast(pl.String)).alias(key))
    if "id" in rows and "submit" in rows:
        jobs = jobs.with_columns(number=rows["id"].cast(pl.UInt32, strict=False))
    jobs = jobs.with_columns(read_names(rows[key]) for key in _NAMES if key in rows)
    shares, pending = held.shares, None
    if for_plan:
        jobs = jobs.hstack(sacct_queueing(rows, jobs["start_ms"], reading))
        is_pending = pending_among(jobs) & may_want_gpus(rows)
        pending = pending_jobs(
            jobs.filter(is_pending), rows.filter(is_pending).get_column("id", default=None)
        )
        jobs, shares = jobs.filter(~is_pending), [share.filter(~is_pending) for share in shares]
    runs = pl.concat(jobs.hstack(share).rechunk().drop_nulls("gpus") for share in shares)
    reading.count("skipped {jobs} without GPUs", shares[0]["gpus"].null_count())
    runs = _only_sound(runs, reading)
    if "state" in runs and "lost_to" in labels:
        runs = runs.with_columns(lost_to=lost_to(runs["state"]))
    return _Part(
        runs.drop("state", strict=False),
        rows.height,
        held.names_gpus,
        latest_ms,
        first_start_ms,
        first_end_ms,
        pending,
    )


def _without_steps(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """A step repeats its job's GPUs."""
    key = next((key for key in ("id", "raw_id") if key in rows), None)
    if key is None and "user" not in rows:
        raise reading.table.origin.refusal(
            reading.table.header_line,
            f"without JobID, jobs cannot be told from their steps. Export it again:\n  {SACCT_COMMAND}",
        )
    if all(column.has_nulls() for column in rows.drop(LINE)):
        rows = rows.filter(~pl.all_horizontal(pl.exclude(LINE).is_null()))
    jobs = rows
    if key:
        jobs = _without(jobs, pl.col(key).cast(pl.String).str.contains(".", literal=True))
    if "user" in jobs and jobs["user"].has_nulls():
        nameless = pl.col("user").is_null()
        # Only jobs have a user. A spreadsheet turns the step 12.0 into a second 12.
        repeats_id = pl.col(key) == pl.when(~nameless).then(key).forward_fill() if key else True
        jobs = _without(jobs, nameless & repeats_id)
    reading.count("skipped {job steps}, whose GPUs are their jobs'", rows.height - jobs.height)
    return jobs


def _without(rows: pl.DataFrame, condition: pl.Expr) -> pl.DataFrame:
    kept = rows.select(condition.ne_missing(True)).to_series()
    return rows if kept.all() else rows.filter(kept)


def _check_widths(rows: pl.DataFrame, reading: Reading) -> None:
    if not reading.table.widths:
        return
    unchecked = (LINE, "state", "tres", "gres", "limit", "time_limit", "asked", "nodes")
    for key in (key for key in rows.columns if key not in unchecked):
        column = reading.column(rows, key)
        width = reading.table.widths[reading.table.names.index(column.title)]
        cut = column.values.str.ends_with("+") & (column.values.str.len_bytes() >= width)
        if key in (*_NAMES, "priority"):
            reading.note(
                f"sacct cut {{names}} in {column.title} short with '+', so different ones may be counted "
                "together. Export with -P",
                column.lines.filter(cut),
            )
        else:
            column.refuse(cut, f"which sacct cut short with '+'. Export it again with -P:\n  {SACCT_COMMAND}")


def _periods(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """A job that has not ended and has no elapsed time is left with a null end."""
    lengths_of = partial(_lengths, rows, reading)
    times = {key: read_times(reading.column(rows, key)) for key in ("submit", "start", "end") if key in rows}
    states = read_states(rows["state"]) if "state" in rows else None
    start_ms, end_ms = _start_and_end(times, rows, reading)
    jobs = pl.DataFrame(
        {
            LINE: rows[LINE],
            "start_ms": start_ms,
            "began_ms": times["start"].ms if "start" in times else start_ms,
        }
    )
    status = pl.repeat(Status.FINISHED, rows.height, dtype=pl.UInt8, eager=True)
    unended = end_ms.is_null() & start_ms.is_not_null()
    if states is not None:
        jobs = jobs.with_columns(state=states)
        status = (states == "resizing").fill_null(False).cast(pl.UInt8) * Status.RESIZED.value
        if "end" not in rows:
            unended |= states.is_in(ALIVE).fill_null(False) & start_ms.is_not_null()
    if unended.any():
        lengths = lengths_of(unended)
        ended = _ended(jobs.filter(unended), lengths, _limits(rows.filter(unended), reading))
        end_ms, status = patched(end_ms, unended, ended["end_ms"]), patched(status, unended, ended["status"])
    if "submit" in times:
        jobs = jobs.with_columns(submit_ms=times["submit"].ms)
    return jobs.with_columns(end_ms=end_ms, status=status)


def _start_and_end(
    times: dict[str, Times], rows: pl.DataFrame, reading: Reading
) -> tuple[pl.Series, pl.Series]:
    if "start" in times and "end" in times:
        return settled(times["start"], times["end"], partial(_lengths, rows, reading), rows[LINE], reading)
    lengths = _lengths(rows, reading, pl.repeat(True, rows.height, eager=True))
    if "start" in times:
        return times["start"].ms, times["start"].ms + lengths
    return times["end"].ms - lengths, times["end"].ms


def _lengths(rows: pl.DataFrame, reading: Reading, mask: pl.Series) -> pl.Series:
    """A suspended job keeps its GPUs, though Elapsed leaves that time out."""
    if "duration" not in rows:
        return pl.Series(dtype=pl.Int64).clear(int(mask.sum()))
    lengths = read_durations(reading.column(rows, "duration").only(mask))
    if "suspended" in rows:
        lengths += read_durations(reading.column(rows, "suspended").only(mask)).fill_null(0)
    return lengths


def _limits(rows: pl.DataFrame, reading: Reading) -> pl.Series:
    if "limit" not in rows:
        return pl.Series(dtype=pl.Int64).clear(rows.height)
    return read_limits(reading.column(rows, "limit"))


def _ended(jobs: pl.DataFrame, lengths: pl.Series, limits: pl.Series) -> pl.DataFrame:
    """sacct counts Elapsed up to the moment of the export, even for a record whose end was lost."""
    length, limit, start = pl.lit(lengths), pl.lit(limits), pl.col("start_ms")
    state = pl.col("state") if "state" in jobs else pl.lit("running")
    is_over = (~state.is_in(ALIVE)).fill_null(False)
    overran = (length > (limit + _OVERRUN_MS).fill_null(_LONGEST_WITHOUT_LIMIT_MS)).fill_null(False)
    believed = (
        pl.when(limit.is_null()).then(0).when(overran).then(limit).otherwise(pl.min_horizontal(length, limit))
    )
    return jobs.select(
        end_ms=pl.when(is_over | overran)
        .then(start + believed)
        .when(state.ne_missing("suspended"))
        .then(start + length),
        status=pl.when(is_over | overran)
        .then(Status.RUNAWAY.value)
        .otherwise(Status.RUNNING.value)
        .cast(pl.UInt8),
    )


def _only_sound(runs: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    unstarted = runs["start_ms"].is_null()
    backwards = (runs["end_ms"] < runs["start_ms"]).fill_null(False)
    if not (unstarted.any() or backwards.any()):
        return runs
    reading.note("skipped {jobs} with GPUs but no start", runs[LINE].filter(unstarted))
    reading.note(
        "skipped {jobs} with an end before the start. If clocks changed then, give the cluster's --timezone",
        runs[LINE].filter(backwards),
    )
    return runs.filter(~unstarted & ~backwards)
