"""Sets the records of several files beside one another. A row's `file` is a position among `origins`."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from gpupool.domain.instants import YEAR_1990_MS, to_datetime
from gpupool.readers.jobs.duplicates import without_duplicates
from gpupool.readers.jobs.gpus import is_mig
from gpupool.readers.jobs.records import Records, Status
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin, counted
from gpupool.readers.tables.table import LINE


def together(files: Mapping[int, Records], origins: Sequence[Origin]) -> pl.DataFrame | None:
    tables = []
    for position, records in files.items():
        if records.tracks_gpus is None:
            origins[position].note("it has no jobs. Check the export's period, and that it covers all users")
        else:
            tables.append(records.rows.with_columns(file=pl.lit(position, pl.UInt32)))
    return pl.concat(tables, how="diagonal") if tables else None


def each_run_once(jobs: pl.DataFrame, origins: Sequence[Origin], options: ReadOptions) -> pl.DataFrame:
    jobs = without_duplicates(jobs, origins)
    _warn_of_unended(jobs, origins, options)
    return jobs


def in_pools(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    if "pool" in rows and not rows["pool"].has_nulls():
        return rows
    own = pl.Series(names, dtype=pl.Categorical).gather(rows["file"])
    return rows.with_columns(pool=rows["pool"].fill_null(own) if "pool" in rows else own)


def _warn_of_unended(jobs: pl.DataFrame, origins: Sequence[Origin], options: ReadOptions) -> None:
    is_unended = jobs["status"] >= Status.RUNNING.value
    if not is_unended.any():
        return
    unended = jobs.select("file", "status", LINE, "end_ms").filter(is_unended)
    groups = unended.group_by("file", "status").agg(
        pl.col(LINE).n_unique().alias("jobs"), pl.min(LINE), pl.max("end_ms")
    )
    for file, status, count, line, end_ms in groups.rows():
        text = (
            f"counted {{jobs}} still running up to {to_datetime(end_ms, options.zone).isoformat()}, "
            "which is the latest time that the file shows"
        )
        if status == Status.RUNAWAY:
            text = (
                "Slurm has no end for {jobs} that cannot still be running. Such runaway records count up to "
                "their time limit, or not at all without one. `sacctmgr show runawayjobs` mends them"
            )
        origins[file].note(text, count, line)


def slice_warnings(runs: pl.DataFrame) -> Iterator[str]:
    if "gpu_type" in runs and (slices := sorted(filter(is_mig, runs["gpu_type"].unique().drop_nulls()))):
        yield counted(
            f"counted {{runs}} on MIG slices as parts of a GPU, 3g as 3/7: {', '.join(slices[:5])}",
            int(runs["gpu_type"].is_in(slices).sum()),
        )


def general_warnings(runs: pl.DataFrame) -> Iterator[str]:
    yield from slice_warnings(runs)
    if (runs["start_ms"] < YEAR_1990_MS).any():
        yield "some times are seconds from an unknown origin. They are counted from 1970, so ignore the dates"
