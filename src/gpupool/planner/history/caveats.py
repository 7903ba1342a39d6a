"""Warnings where the history would mislead."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS, WEEK_MS, count_of
from gpupool.planner.curves import Curve
from gpupool.planner.evidence import Evidence
from gpupool.planner.notes import Notes, about, listed

_ENOUGH_MS = 4 * WEEK_MS - DAY_MS // 2
_LENGTH = pl.col("end_ms") - pl.col("start_ms")
_NEAR_THE_TOP = 0.98
_OFTEN = 0.1


def without_repeats(warnings: Sequence[str], names: Sequence[str]) -> list[str]:
    """What several files have in common is said once."""
    files_by_text: defaultdict[str, list[str]] = defaultdict(list)
    for warning in warnings:
        name = next((name for name in names if warning.startswith(f"{name}: ")), None)
        files_by_text[warning.removeprefix(f"{name}: ") if name else warning] += [name] if name else []
    return [f"{_in_short(files)}: {text}" if files else text for text, files in files_by_text.items()]


def _in_short(files: Sequence[str]) -> str:
    return files[0] if len(files) == 1 else f"{files[0]}, like {count_of(len(files) - 1, 'other file')}"


def note_caveats(evidence: Evidence, length_ms: int, notes: Notes) -> None:
    if length_ms < _ENOUGH_MS:
        notes.warn(
            f"the history is short: {about(length_ms)}. Less than 4 weeks can miss a monthly peak or a "
            "deadline, so the need may be higher"
        )
    runs, demand, requests = evidence.runs, evidence.demand, evidence.requests
    gaps = [*_gaps_in_jobs(runs), *_gaps_in_demand(demand), *_gaps_in_requests(requests)]
    if gaps:
        each = listed(f"{pool} ({about(gap_ms)})" for pool, gap_ms in gaps)
        notes.warn(
            f"there seem to be gaps in the records of {each}. Demand in them is unknown, and may be higher"
        )
    _note_missing_times(runs, notes)
    _note_caps(runs, demand, notes)


def _gaps_in_jobs(runs: pl.DataFrame) -> Iterator[tuple[str, int]]:
    """Days without any job, in a pool that otherwise has many."""
    idle = (pl.col("start_ms") - pl.col("end_ms").cum_max().shift()).fill_null(0)
    usual = (pl.max("start_ms") - pl.min("start_ms")) / pl.len()
    gaps = idle.filter((idle >= 2 * DAY_MS) & (idle > 20 * usual)).sum()
    yield from _by_pool(runs, gaps)


def _gaps_in_demand(demand: pl.DataFrame) -> Iterator[tuple[str, int]]:
    """Rows that hold for far longer than the others of a regular table, and rows without a number."""
    usual = _LENGTH.median()
    is_regular = (usual == _LENGTH).mean() >= 0.8
    is_gap = pl.col("gpus").is_null() | (is_regular & (5 * usual < _LENGTH))
    yield from _by_pool(demand.filter(pl.col("replica_gpus").is_null()), _LENGTH.filter(is_gap).sum())


def _gaps_in_requests(requests: pl.DataFrame) -> Iterator[tuple[str, int]]:
    """Time without a window, and silence in a service that is busy nearly all the time."""
    unseen = pl.max("end_ms") - pl.min("start_ms") - _LENGTH.sum()
    is_silent = (pl.col("requests") == 0) & (pl.col("requests").quantile(0.25) > 100)
    yield from _by_pool(requests, unseen.clip(0) + _LENGTH.filter(is_silent).sum())


def _by_pool(rows: pl.DataFrame, total_ms: pl.Expr) -> list[tuple[str, int]]:
    totals = rows.sort("start_ms").group_by("pool").agg(total_ms.alias("ms"))
    return totals.filter(pl.col("ms") > 0).sort("pool").rows()


def _note_missing_times(runs: pl.DataFrame, notes: Notes) -> None:
    if not runs["has_start"].all():
        notes.warn(
            "with no start times, sizing by peak has every job start at once. One burst of submissions then "
            "sets a pool's peak, so the saving by peak is an upper bound. A replay lets such jobs queue"
        )
    unsubmitted = runs.group_by("pool").agg(pl.col("submit_ms").is_null().all()).filter("submit_ms")
    if unsubmitted.height:
        notes.warn(
            f"{listed(sorted(unsubmitted['pool']))}: there are no submission times, so a replay submits each "
            "job when it really started. Any wait that it had comes on top"
        )


def _note_caps(runs: pl.DataFrame, demand: pl.DataFrame, notes: Notes) -> None:
    started = runs.filter("has_start")
    waits = started.group_by("pool").agg(wait=(pl.col("start_ms") - pl.col("submit_ms")).quantile(0.95))
    capped = set(waits.filter(pl.col("wait") > 10 * MINUTE_MS)["pool"])
    tables = demand.filter(pl.col("replica_gpus").is_null())
    used = pl.concat([rows.select("pool", "start_ms", "end_ms", "gpus") for rows in (started, tables)])
    for (pool,), rows in used.partition_by("pool", as_dict=True).items():
        first_ms, last_ms = rows.select(pl.min("start_ms"), pl.max("end_ms")).row(0)
        curve = Curve.of(rows.with_columns(pl.col("start_ms", "end_ms") - first_ms), last_ms - first_ms + 1)
        if curve.peak and len(curve.values) >= 20 and curve.share_from(_NEAR_THE_TOP * curve.peak) >= _OFTEN:
            capped.add(pool)
    capped |= set(tables.filter(pl.col("waiting_gpus") > 0)["pool"])
    if not capped:
        return
    waiting = tables.select((pl.col("waiting_gpus") * _LENGTH).sum()).item() / HOUR_MS
    queued = f" Work waited for {waiting:,.0f} GPU-hours in all, which no size here includes."
    notes.warn(
        f"demand looks capped by today's capacity in {listed(sorted(capped))}: use is often at its top, or "
        f"work had to wait.{queued if waiting else ''} With more GPUs, people might have run more"
    )
