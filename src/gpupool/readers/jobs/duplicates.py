"""Counts a run once, however many exports have it.

A run is a cluster, a job id, a user and a start. So the runs of a requeued job are distinct.
"""

from collections.abc import Sequence

import polars as pl

from gpupool.domain.job_columns import LABELS
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from gpupool.readers.jobs.queueing import QUEUEING
from gpupool.readers.jobs.records import Status, note_by_file
from gpupool.readers.origin import Origin
from gpupool.readers.tables.table import LINE

_START, _END, _SUBMIT = pl.col("start_ms"), pl.col("end_ms"), pl.col("submit_ms")
_CLOCK_SLACK_MS = 5_000
_NEAR_IDS = 100_000
_WIDEST_OFFSET_MS, _OFFSET_STEP_MS = 14 * HOUR_MS, 15 * MINUTE_MS


def without_duplicates(rows: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    """`rows` are as in `Records`, with their position among `origins` in `file`."""
    key = _id_that_all_have(rows, origins)
    if key is None:
        return rows
    repeats = _repeats(rows, key)
    kept = _without_overlaps(_one_for_each_run(repeats))
    _warn_of_lost_runs(rows, kept, origins)
    _warn_of_lookalikes(kept, origins)
    dropped = repeats.filter(~pl.col("row").is_in(kept["row"].implode()))
    for file, count, line in (
        dropped.group_by("file").agg(pl.col(LINE).n_unique().alias("n"), pl.min(LINE)).rows()
    ):
        origins[file].note("skipped {runs} that another row also has", count, line)
    if not kept.is_empty():
        rows = rows.with_columns(rows["start_ms"].clone().scatter(kept["row"], kept["start_ms"]))
    if dropped.is_empty():
        return rows
    return rows.filter(pl.repeat(True, rows.height, eager=True).scatter(dropped["row"], False))


def _id_that_all_have(rows: pl.DataFrame, origins: Sequence[Origin]) -> str | None:
    keys = [key for key in ("id", "raw_id") if key in rows]
    if len(keys) < 2:
        return next(iter(keys), None)
    only_full, only_raw = (
        rows.filter(pl.col(a).is_not_null(), pl.col(b).is_null()) for a, b in (keys, keys[::-1])
    )
    if only_raw.is_empty():
        return "id"
    if not only_full.is_empty():
        origins[only_raw["file"][0]].note(
            f"it has only JobIDRaw, and {origins[only_full['file'][0]].name} only JobID, so a task of an "
            "array that is in both counts twice. Export them with the same columns"
        )
    return "raw_id"


def _repeats(rows: pl.DataFrame, key: str) -> pl.DataFrame:
    """The few rows whose id comes more than once, with their position in `row`."""
    ids = rows[key].fill_null(rows["id"]) if key != "id" and "id" in rows else rows[key]
    # Sorting takes less time and memory than a hash table of millions.
    ordered = ids.drop_nulls().sort()
    repeated = ordered.filter(ordered == ordered.shift())
    positions = ids.is_in(repeated.implode()).arg_true()
    repeats = rows[positions].with_columns(row=positions, id=ids.gather(positions))
    lacking = {
        "pool": pl.Categorical,
        "user": pl.Categorical,
        "gpu_type": pl.Categorical,
        "node": pl.Categorical,
        "submit_ms": pl.Int64,
        "final_ms": pl.Int64,
    }
    return repeats.with_columns(
        pl.lit(None, kind).alias(name) for name, kind in lacking.items() if name not in rows
    )


def _one_for_each_run(repeats: pl.DataFrame) -> pl.DataFrame:
    # Each part of a resized job is submitted at the resize, but some versions give all the first start.
    is_later_part = (pl.col("status") == Status.RESIZED.value).any().over("id", "pool") & _SUBMIT.is_between(
        _START, _END
    )
    start = pl.when(is_later_part).then(_SUBMIT)
    repeats = repeats.with_columns(start_ms=start.otherwise(_START), began_ms=start.otherwise("began_ms"))
    # An export without one of these columns matches any value of it.
    marks = ("pool", "user", "gpu_type", "node")
    for mark in (mark for mark in marks if 0 < repeats[mark].null_count() < repeats.height):
        is_silent = pl.col(mark).is_null().all().over("file", "id", "began_ms")
        any_value = pl.col(mark).first(ignore_nulls=True).over("id", "began_ms", "gpus")
        repeats = repeats.with_columns(pl.when(is_silent).then(any_value).otherwise(mark).alias(mark))
    run = ["id", "began_ms", "gpus", *marks]
    # Two rows of tables that each know their end, and disagree, are two jobs.
    repeats = repeats.with_columns(pl.col("final_ms").fill_null(pl.col("final_ms").max().over(run)))
    unlabelled = pl.sum_horizontal(pl.col(label).is_null() for label in LABELS if label in repeats)
    untold = [pl.col(key).is_null() for key in QUEUEING if key in repeats]
    best_first = repeats.sort("status", -_END, unlabelled, *untold, "row")
    return best_first.unique([*run, "final_ms"], keep="first", maintain_order=True)


def _without_overlaps(runs: pl.DataFrame) -> pl.DataFrame:
    """`sacct --truncate` cuts a run to each export's period, so its pieces have different starts."""
    covered = _END.cum_max().shift().over("id", "submit_ms", "pool", "user", "gpu_type", "gpus")
    is_piece = runs.select(_SUBMIT.is_not_null() & (pl.len().over("id", "submit_ms") > 1)).to_series()
    pieces = runs.filter(is_piece).sort("start_ms", "end_ms").with_columns(covered=covered)
    overlaps = (pl.col("covered") > _START).fill_null(False)
    pieces = pieces.filter(~overlaps | (pl.col("covered") < _END)).with_columns(
        start_ms=pl.max_horizontal(_START, "covered")
    )
    return pl.concat([runs.filter(~is_piece), pieces.drop("covered")])


def _warn_of_lookalikes(runs: pl.DataFrame, origins: Sequence[Origin]) -> None:
    """Runs that were kept apart, and may well be one."""
    same = ["id", "pool", "user", "gpus", "node"]
    shift_ms = _START - _START.min().over(same)
    in_other_zone = runs.filter(pl.len().over(*same, "file") == 1).filter(
        (_END - _START).n_unique().over(same) == 1,
        shift_ms.is_between(1, _WIDEST_OFFSET_MS),
        shift_ms % _OFFSET_STEP_MS == 0,
    )
    doubts = {
        "another file has {runs} of this one, shifted by what looks like a time zone's offset, and both were "
        "counted. Give the cluster's --timezone": in_other_zone,
        "counted {jobs} with the id and start of another row, but another end": runs.filter(
            pl.col("final_ms") > pl.col("final_ms").min().over(*same, "began_ms")
        ),
    }
    for text, rows in doubts.items():
        note_by_file(text, rows, origins)


def _warn_of_lost_runs(rows: pl.DataFrame, repeats: pl.DataFrame, origins: Sequence[Origin]) -> None:
    """Slurm gives ids in order, and a requeued job a new submission time. Its earlier run should be there."""
    if "number" not in rows:
        return
    rerun = repeats.filter(pl.col("began_ms").n_unique().over("id", "pool") > 1)
    complete = set(rerun.filter(pl.col("began_ms").n_unique().over("id", "pool", "file") > 1)["file"])
    if len(complete) == len(origins):
        return
    place = [key for key in ("file", "pool") if key in rows]
    suspects = (
        rows.lazy()
        .filter(~pl.col("file").is_in(list(complete)), pl.col("number").is_not_null())
        .select(*place, "id", "number", "submit_ms", LINE, first_end_ms=_END.min().over("file"))
        .sort(*(pl.col(key).to_physical() for key in place), "number")
        .filter(
            *(pl.col(key).eq_missing(pl.col(key).shift(-1)) for key in place),
            pl.col("number").shift(-1).cast(pl.Int64) - pl.col("number") < _NEAR_IDS,
            _SUBMIT.diff(-1) > _CLOCK_SLACK_MS,
            # A run that ended before the export's period is rightly absent.
            pl.col("first_end_ms") < _SUBMIT,
            ~pl.col("id").is_in(rerun["id"].implode()),
        )
        .group_by("file")
        .agg(pl.len(), pl.min(LINE))
    )
    for file, count, line in suspects.collect().rows():
        origins[file].note(
            "the earlier runs of at least {jobs} that Slurm requeued seem to be missing, and with them their "
            "GPU-hours. Export it again with sacct --duplicates",
            count,
            line,
        )
