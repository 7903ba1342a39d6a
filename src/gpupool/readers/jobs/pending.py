"""Jobs that had not started at the export. They are demand that the pool did not meet."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from gpupool.readers.jobs.records import Records
from gpupool.readers.origin import Origin
from gpupool.readers.tables.table import LINE

LEFT_OUT = "left out {jobs} still pending at the export. That is demand which today's pool did not meet"
_STATES = ("pending", "pd", "queued", "waiting", "submitted")
_TASKS = re.compile(r"[\[,]([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?")


def pending_among(jobs: pl.DataFrame, has_start: bool = True) -> pl.Series:
    is_unstarted = pl.col("start_ms").is_null() | (not has_start)
    has_no_times = pl.col("start_ms").is_null() & pl.col("end_ms").is_null()
    says_so = pl.col("state").is_in(_STATES).fill_null(has_no_times) if "state" in jobs else has_no_times
    return jobs.select(is_unstarted & says_so).to_series()


def may_want_gpus(sacct_rows: pl.DataFrame) -> pl.Series:
    """Nothing is allocated to a pending job, so only ReqTRES tells."""
    asked = pl.coalesce(key for key in ("asked", "tres") if key in sacct_rows).cast(pl.String)
    return sacct_rows.select((asked.str.contains("(?i)gpu") | (asked == "")).fill_null(True)).to_series()


def pending_jobs(jobs: pl.DataFrame, sacct_ids: pl.Series | None = None) -> pl.DataFrame:
    """`LINE`, `id`, `queued_ms` and `tasks`, since one row such as `24_[1-20]` stands for an array's rest."""
    tasks = [1] * jobs.height if sacct_ids is None else [_tasks(str(one)) for one in sacct_ids]
    lacking = {"id": pl.UInt64, "queued_ms": pl.Int64}
    jobs = jobs.with_columns(
        pl.lit(None, kind).alias(key) for key, kind in lacking.items() if key not in jobs
    )
    return jobs.select(LINE, *lacking).with_columns(tasks=pl.Series(tasks, dtype=pl.Int64))


def warn_of_pending(files: Mapping[int, Records], runs: pl.DataFrame, origins: Sequence[Origin]) -> None:
    for position, records in files.items():
        if (pending := records.pending) is None or pending.is_empty():
            continue
        if "id" in runs and "queued_ms" in runs:
            # A later export may show that it ran.
            ran = runs.filter(pl.col("file") != position).select("id", "queued_ms")
            pending = pending.join(ran, ["id", "queued_ms"], how="anti", maintain_order="left")
        origins[position].note(LEFT_OUT, int(pending["tasks"].sum()), next(iter(pending[LINE]), None))


def _tasks(job_id: str) -> int:
    ranges = _TASKS.findall(job_id)
    return (
        sum(len(range(int(first), int(last or first) + 1, int(by or 1))) for first, last, by in ranges) or 1
    )
