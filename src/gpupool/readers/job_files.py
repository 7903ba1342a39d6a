"""Files of jobs or demand, as one table of runs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from gpupool.domain.job_columns import LABELS, PERIOD
from gpupool.ledger.periods import Period
from gpupool.readers.cells.names import one_name
from gpupool.readers.file_names import check_stdin_once, pool_names
from gpupool.readers.jobs.demand import demand_records, demand_runs
from gpupool.readers.jobs.gathering import each_run_once, general_warnings, in_pools, together
from gpupool.readers.jobs.job_table import job_records
from gpupool.readers.jobs.records import Records
from gpupool.readers.jobs.sacct import sacct_records
from gpupool.readers.jobs.vocabulary import Vocabulary
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin
from gpupool.readers.tables.opening import open_table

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


def read_job_files(paths: Sequence[Path], options: ReadOptions, labels: Collection[str]) -> JobFiles:
    """A path of `-` is standard input. Of the labels, only those asked for are read."""
    check_stdin_once(paths)
    vocabulary = Vocabulary(options.mapping)
    origins: list[Origin] = []
    of_jobs: dict[int, Records] = {}
    of_demand: dict[int, Records] = {}
    for position, path in enumerate(paths):
        with open_table(path, vocabulary.knows, options) as table:
            origins.append(table.origin)
            layout = vocabulary.layout(table)
            if layout.kind == "sacct":
                of_jobs[position] = sacct_records(table, layout, options, labels, is_alone=len(paths) == 1)
            elif layout.kind == "jobs":
                of_jobs[position] = job_records(table, layout, options, labels)
            else:
                of_demand[position] = demand_records(table, layout, options)
    vocabulary.check_map_was_used()
    pools = pool_names(paths)
    tables, spans = [], [records.span for records in of_jobs.values() if records.span]
    if (jobs := together(of_jobs, origins)) is not None:
        jobs = each_run_once(jobs, origins, options)
        tables.append(in_pools(jobs, pools) if "pool" in labels else jobs)
    if (demand := together(of_demand, origins)) is not None:
        demand = demand_runs(in_pools(demand, pools), origins)
        edges = demand.group_by("file").agg(pl.min("start_ms"), pl.max("end_ms")).drop("file")
        spans += map(Period._make, edges.rows())
        tables.append(demand.filter(pl.col("gpus") > 0))
    runs = pl.concat(tables, how="diagonal") if tables else _NO_RUNS.to_frame()
    if "pool" not in runs:
        runs = runs.with_columns(pool=one_name(None, runs.height))
    tracked = [one.tracks_gpus for one in (of_jobs | of_demand).values() if one.tracks_gpus is not None]
    return JobFiles(
        runs.select(*PERIOD, *(label for label in LABELS if label in labels and label in runs)),
        [*(warning for origin in origins for warning in origin.warnings()), *general_warnings(runs)],
        tracks_gpus=any(tracked) or not tracked,
        spans=spans,
    )
