"""Totals of requests and tokens for windows of time, which do not overlap within a pool."""

from collections.abc import Sequence

import polars as pl

from gpupool.readers import limits
from gpupool.readers.cells.durations import DAY_MS, MINUTE_MS, SECOND_MS
from gpupool.readers.jobs.records import note_by_file
from gpupool.readers.origin import Origin, shown
from gpupool.readers.tables.table import LINE

_START, _END, _REQUESTS = pl.col("start_ms"), pl.col("end_ms"), pl.col("requests")
_COLUMNS = ("file", "pool", "start_ms", "end_ms", "requests", "tokens")
_LONGEST_STEP = 5
"""In usual steps. A longer one is time that was not observed."""


def request_windows(rows: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    """`rows` are those of all files, each with its `pool`, its `file` and its file's `are_steps`."""
    rows = _each_type_apart(rows)
    labels = rows.group_by("pool").agg(
        pl.when(pl.col(key).n_unique() == 1).then(pl.col(key).first()).alias(key)
        for key in ("team", "project", "gpu_type")
    )
    steps, arrivals = rows.filter("are_steps"), rows.filter(~pl.col("are_steps"))
    parts = [_held(steps, origins)] if steps.height else []
    parts += [_by_minute(arrivals, origins)] if arrivals.height else []
    windows = pl.concat(part.select(_COLUMNS) for part in parts).join(labels, "pool")
    windows = windows.with_columns(pl.col("pool").cast(pl.String)).sort("pool", "start_ms", "file")
    _refuse_overlaps(windows, origins)
    return windows


def _each_type_apart(rows: pl.DataFrame) -> pl.DataFrame:
    has_several = pl.col("gpu_type").n_unique().over("pool") > 1
    if not rows["gpu_type"].count() or not rows.select(has_several.any()).item():
        return rows
    named = pl.when(has_several).then(pl.format("{} ({})", "pool", "gpu_type")).cast(pl.Categorical)
    return rows.with_columns(pool=named.fill_null(pl.col("pool")))


def _with_all_tokens(rows: pl.DataFrame) -> pl.DataFrame:
    """From tokens for each request, where known, to those of the row."""
    each = pl.col("tokens")
    if 0 < rows["tokens"].count() < rows.height:
        mean = (each * _REQUESTS).sum() / _REQUESTS.filter(each.is_not_null()).sum()
        each = each.fill_null(mean.over("pool").fill_nan(None))
    return rows.with_columns(tokens=each * _REQUESTS)


def _held(rows: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    rows = rows.with_columns(
        pl.lit(None, pl.Float64).alias(key) for key in ("rate", "requests") if key not in rows
    )
    rows = _one_for_each_time(rows.sort("pool", "start_ms", "file", LINE), origins)
    step = pl.col("step")
    rows = rows.with_columns(step=(_START.shift(-1) - _START).over("pool"))
    usual = step.quantile(0.5, "lower")
    rows = rows.with_columns(usual=pl.coalesce(usual.over("pool", "file"), usual).cast(pl.Int64))
    if rows["usual"].has_nulls():
        raise origins[rows["file"][0]].refusal(
            rows[LINE][0], "no pool has a second row, so nothing says how long this one holds. Add one"
        )
    is_gap = step > _LONGEST_STEP * pl.col("usual")
    note_by_file(
        f"after {{rows}} the next comes more than {_LONGEST_STEP} steps later. That time is unobserved",
        rows.filter(is_gap),
        origins,
    )
    length_ms = pl.when(~is_gap).then(step).otherwise("usual")
    rows = rows.with_columns(
        end_ms=_START + length_ms, requests=_REQUESTS.fill_null(pl.col("rate") * length_ms / SECOND_MS)
    )
    return _with_all_tokens(rows.drop_nulls("requests"))


def _one_for_each_time(rows: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    again = (_START.diff() == 0).over("pool").fill_null(False)
    differs = [pl.col(key).ne_missing(pl.col(key).shift()) for key in ("rate", "requests", "team", "project")]
    if (conflicts := rows.filter(again & pl.any_horizontal(differs))).height:
        raise origins[conflicts["file"][0]].refusal(
            conflicts[LINE][0],
            "an earlier row gives this pool other requests at the same time. Delete one, add them up, or "
            "name the column that tells them apart with --map pool=COLUMN",
        )
    note_by_file(
        "skipped {rows} with the same pool, time and requests as an earlier one", rows.filter(again), origins
    )
    return rows.filter(~again)


def _by_minute(rows: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    """Whole minutes of the clock, so that a trace's first and last few seconds make no peak."""
    if "id" in rows:
        again = pl.col("id").is_not_null() & ~pl.struct("pool", "id", "start_ms").is_first_distinct()
        note_by_file("skipped {rows} with the id and time of an earlier request", rows.filter(again), origins)
        rows = rows.filter(~again)
    minutes = (
        _with_all_tokens(rows)
        .group_by("file", "pool", start_ms=_START - _START % MINUTE_MS)
        .agg(pl.sum("requests"), pl.min(LINE), tokens=pl.when(pl.count("tokens") > 0).then(pl.sum("tokens")))
    )
    _check_silences(minutes, origins)
    # A pool was observed for as long as its file was, however late its own first request.
    edges = minutes.select("file", "pool", first=_START.min().over("file"), last=_START.max().over("file"))
    every = edges.unique().select(
        "file", "pool", start_ms=pl.int_ranges("first", pl.col("last") + 1, MINUTE_MS)
    )
    minutes = every.explode("start_ms").join(minutes, ["file", "pool", "start_ms"], how="left")
    shared = pl.col("file") > pl.col("file").min().over("pool", "start_ms")
    overlapping = minutes.filter(shared).group_by("file").agg(_START.n_unique()).filter(_START > 1)
    for file in overlapping["file"]:
        origins[file].note("an earlier file has requests of the same pool and time, and both were counted")
    has_tokens = pl.col("tokens").is_not_null().any().over("pool")
    minutes = minutes.group_by("pool", "start_ms").agg(
        pl.min("file"), pl.sum("requests"), tokens=pl.when(pl.count("tokens") > 0).then(pl.sum("tokens"))
    )
    return minutes.with_columns(
        end_ms=_START + MINUTE_MS, tokens=pl.col("tokens").fill_null(pl.when(has_tokens).then(0.0))
    )


def _check_silences(minutes: pl.DataFrame, origins: Sequence[Origin]) -> None:
    for (file,), own in minutes.group_by("file"):
        own = own.sort("start_ms", LINE).with_columns(silence=_START.diff().fill_null(0))
        line, days = own.select(
            pl.col(LINE).get(pl.col("silence").arg_max()), pl.max("silence") // DAY_MS
        ).row(0)
        if (
            own["pool"].n_unique() * (own["start_ms"][-1] - own["start_ms"][0])
            > limits.MAX_WINDOWS * MINUTE_MS
        ):
            raise origins[file].refusal(
                line,
                f"its pools have more than {limits.MAX_WINDOWS:,} minutes together, which is the limit. The "
                f"longest silence, of {days:,} days, ends here. Mend a stray time, or split the file",
            )
        if days:
            origins[file].note(
                "no request comes for more than a day before this one, which counts as no demand. If nothing "
                "was recorded then, split the file there",
                line=line,
            )


def _refuse_overlaps(windows: pl.DataFrame, origins: Sequence[Origin]) -> None:
    earlier = windows.with_columns(other=pl.col("file").shift())
    if (overlaps := earlier.filter((_END.shift() > _START).over("pool"))).height:
        file, other, pool = overlaps.select("file", "other", "pool").row(0)
        raise origins[file].refusal(
            None,
            f"it covers the same time of {shown(pool)} as {origins[other].name}, one with each request and "
            "one with totals. Leave one out",
        )
