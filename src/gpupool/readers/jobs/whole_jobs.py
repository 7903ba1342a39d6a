"""From the runs of all files to the rows that a plan takes: one for each run of a job and each GPU type."""

from collections.abc import Sequence

import polars as pl

from gpupool.readers.jobs.records import note_by_file
from gpupool.readers.origin import Origin
from gpupool.readers.tables.table import LINE

_START, _END = pl.col("start_ms"), pl.col("end_ms")
_OPTIONAL: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("id", "raw_id"), pl.UInt64),
    **dict.fromkeys(("eligible_ms", "queued_ms", "nodes"), pl.Int64),
    **dict.fromkeys(("user", "node", "gpu_type"), pl.Categorical),
    "has_start": pl.Boolean,
}


def whole_jobs(runs: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    """`runs` are without duplicates, and each has its pool."""
    runs = runs.with_columns(
        pl.lit(None, kind).alias(key) for key, kind in _OPTIONAL.items() if key not in runs
    )
    has_only_raw = (runs["id"].is_null() & runs["raw_id"].is_not_null()).any()
    job_id = pl.coalesce("raw_id", "id") if has_only_raw else pl.col("id")
    # Ids come round again, but seldom to the same user.
    job = job_id ^ pl.col("user").cast(pl.String).hash()
    # A dependency or a hold is no wait for GPUs.
    submit = pl.max_horizontal("eligible_ms", "queued_ms")
    runs = runs.with_columns(
        job=job,
        submit_ms=submit,
        has_start=pl.col("has_start").fill_null(True),
        nodes=pl.when(pl.col("nodes") > 0).then("nodes"),
    )
    if runs["node"].count():
        runs = _nodes_joined(runs, origins)
    return _nodes_shared_out(runs).sort("file", LINE, maintain_order=True)


def _nodes_joined(runs: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    """The rows of a job's nodes that overlap in time are one run."""
    is_on_a_node = pl.col("job").is_not_null() & pl.col("node").is_not_null()
    job = ["pool", "job", "gpu_type"]
    parts = runs.filter(is_on_a_node).sort(*job, "start_ms", LINE)
    goes_on = (_END.cum_max().shift() > _START) | (_START.shift() == _START)
    parts = parts.with_columns(run=(~goes_on.over(job)).fill_null(True).cum_sum())
    is_a_list = pl.col("node").cast(pl.String).str.contains(r"[,;\[ ]")
    joined = parts.group_by("run").agg(
        pl.exclude("start_ms", "end_ms", "gpus", "nodes", "submit_ms").first(ignore_nulls=True),
        pl.min("start_ms", "submit_ms"),
        pl.max("end_ms"),
        pl.sum("gpus"),
        nodes=pl.when(pl.len() > 1).then(pl.col("node").n_unique()).otherwise(pl.max("nodes")),
        is_a_list=is_a_list.any(),
        is_ragged=(_START.n_unique() > 1) | (_END.n_unique() > 1),
    )
    ragged = joined.filter("is_ragged")
    note_by_file(
        "the nodes of {runs} start or end apart. Each was taken to hold its peak of GPUs from first to last",
        ragged,
        origins,
    )
    joined = joined.update(_peaks(parts.join(ragged, "run", how="semi")), on="run")
    joined = joined.with_columns(nodes=pl.col("nodes").fill_null(pl.when(~pl.col("is_a_list")).then(1)))
    return pl.concat([runs.filter(~is_on_a_node), joined.select(runs.columns)], how="vertical_relaxed")


def _peaks(parts: pl.DataFrame) -> pl.DataFrame:
    """A node that takes another's place adds nothing."""
    changes = pl.concat(
        parts.select("run", at=at, gpus=pl.col("gpus") * sign, nodes=pl.lit(sign, pl.Int64))
        for at, sign in ((_START, 1), (_END, -1))
    )
    levels = changes.group_by("run", "at").sum().sort("run", "at")
    return levels.group_by("run").agg(pl.col("gpus", "nodes").cum_sum().max())


def _nodes_shared_out(runs: pl.DataFrame) -> pl.DataFrame:
    """sacct gives one number of nodes for a job with two types of GPU."""
    if runs["gpu_type"].n_unique() < 2:
        return runs
    share = pl.col("gpus") / pl.col("gpus").sum().over("file", LINE)
    return runs.with_columns(nodes=(pl.col("nodes") * share).round().clip(1).cast(pl.Int64))
