"""Files of jobs or demand, as one table of runs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import to_datetime
from gpupool.domain.job_columns import LABELS, PERIOD
from gpupool.ledger.periods import Period
from gpupool.readers.cells.names import one_name
from gpupool.readers.cells.times import YEAR_1990_MS
from gpupool.readers.jobs.demand import demand_records, demand_runs
from gpupool.readers.jobs.duplicates import without_duplicates
from gpupool.readers.jobs.gpus import is_mig
from gpupool.readers.jobs.job_table import job_records
from gpupool.readers.jobs.records import Records, Status
from gpupool.readers.jobs.sacct import sacct_records
from gpupool.readers.jobs.vocabulary import Vocabulary
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin, counted
from gpupool.readers.tables.opening import open_table
from gpupool.readers.tables.table import LINE

__all__ = ["JobFiles", "ReadOptions", "read_job_files"]

_NO_RUNS = pl.Schema({"start_ms": pl.Int64(), "end_ms": pl.Int64(), "gpus": pl.Float64()})


@dataclass(frozen=True)
class JobFiles:
    runs: pl.DataFrame
    """With the columns of `job_columns`. A job that held two GPU types has a row for each."""
    warnings: list[str]
    tracks_gpus: bool
    """False if the files have jobs, and none of them says how many GPUs."""
    spans: list[Period]
    """The time that each file accounts for."""


@dataclass(frozen=True)
class _File:
    origin: Origin
    records: Records
    is_demand: bool


def read_job_files(paths: Sequence[Path], options: ReadOptions, labels: Collection[str]) -> JobFiles:
    """A path of `-` is standard input. Of the labels, only those asked for are read."""
    if [str(path) for path in paths].count("-") > 1:
        raise InvalidInput("standard input can be read only once. Give - once")
    vocabulary = Vocabulary(options.mapping)
    files = [_read(path, vocabulary, options, labels, is_alone=len(paths) == 1) for path in paths]
    vocabulary.check_map_was_used()
    origins, pools = [file.origin for file in files], _pool_names(paths)
    tables, spans = [], [file.records.span for file in files if file.records.span]
    if (jobs := _together(files, is_demand=False)) is not None:
        jobs = without_duplicates(jobs, origins)
        _warn_of_unended(jobs, origins, options)
        tables.append(_in_pools(jobs, pools) if "pool" in labels else jobs)
    if (demand := _together(files, is_demand=True)) is not None:
        demand = demand_runs(_in_pools(demand, pools), origins)
        edges = demand.group_by("file").agg(pl.min("start_ms"), pl.max("end_ms")).drop("file")
        spans += map(Period._make, edges.rows())
        tables.append(demand.filter(pl.col("gpus") > 0))
    runs = pl.concat(tables, how="diagonal") if tables else _NO_RUNS.to_frame()
    if "pool" not in runs:
        runs = runs.with_columns(pool=one_name(None, runs.height))
    tracked = [file.records.tracks_gpus for file in files if file.records.tracks_gpus is not None]
    return JobFiles(
        runs.select(*PERIOD, *(label for label in LABELS if label in labels and label in runs)),
        [*(warning for origin in origins for warning in origin.warnings()), *_general_warnings(runs)],
        tracks_gpus=any(tracked) or not tracked,
        spans=spans,
    )


def _read(
    path: Path, vocabulary: Vocabulary, options: ReadOptions, labels: Collection[str], is_alone: bool
) -> _File:
    with open_table(path, vocabulary.knows, options) as table:
        layout = vocabulary.layout(table)
        if layout.kind == "sacct":
            records = sacct_records(table, layout, options, labels, is_alone)
        elif layout.kind == "jobs":
            records = job_records(table, layout, options, labels)
        else:
            records = demand_records(table, layout, options)
    if records.tracks_gpus is None:
        table.origin.note("it has no jobs. Check the export's period, and that it covers all users")
    return _File(table.origin, records, layout.kind == "demand")


def _together(files: Sequence[_File], is_demand: bool) -> pl.DataFrame | None:
    tables = [
        file.records.rows.with_columns(file=pl.lit(position, pl.UInt32))
        for position, file in enumerate(files)
        if file.is_demand == is_demand and file.records.tracks_gpus is not None
    ]
    return pl.concat(tables, how="diagonal") if tables else None


def _pool_names(paths: Sequence[Path]) -> list[str]:
    """Files of one name in different folders keep their folders."""
    bare = [(path.with_suffix("") if path.suffix.lower() == ".gz" else path) for path in paths]
    bare = [path.with_suffix("") if path.suffix[1:2].isalpha() else path for path in bare]
    clash = len({path.name for path in bare}) < len(set(bare))
    names = ["stdin" if str(path) == "-" else str(path) if clash else path.name for path in bare]
    return [name.encode(errors="surrogateescape").decode(errors="replace") for name in names]


def _in_pools(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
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


def _general_warnings(runs: pl.DataFrame) -> Iterator[str]:
    if "gpu_type" in runs and (slices := sorted(filter(is_mig, runs["gpu_type"].unique().drop_nulls()))):
        yield counted(
            f"counted {{runs}} on MIG slices as parts of a GPU, 3g as 3/7: {', '.join(slices[:5])}",
            int(runs["gpu_type"].is_in(slices).sum()),
        )
    if (runs["start_ms"] < YEAR_1990_MS).any():
        yield "some times are seconds from an unknown origin. They are counted from 1970, so ignore the dates"
