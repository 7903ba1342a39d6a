"""Any mix of files, as what a plan is made from. Each is told by what it holds."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from gpupool.ledger.periods import Period
from gpupool.planner.evidence import DEMAND, RUNS, Evidence, Kind, Source
from gpupool.readers.file_names import check_stdin_once, pool_names
from gpupool.readers.jobs.demand import demand_records, demand_runs
from gpupool.readers.jobs.gathering import each_run_once, general_warnings, in_pools, together
from gpupool.readers.jobs.job_table import job_records
from gpupool.readers.jobs.pending import warn_of_pending
from gpupool.readers.jobs.records import Records
from gpupool.readers.jobs.sacct import sacct_records
from gpupool.readers.jobs.vocabulary import Vocabulary
from gpupool.readers.jobs.whole_jobs import whole_jobs
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin
from gpupool.readers.tables.opening import open_table

__all__ = ["ReadOptions", "read_evidence"]

_LABELS = ("pool", "project", "team", "gpu_type", "lost_to")


def read_evidence(paths: Sequence[Path], options: ReadOptions) -> Evidence:
    """A path of `-` is standard input."""
    check_stdin_once(paths)
    vocabulary = Vocabulary(options.mapping)
    origins: list[Origin] = []
    of_jobs: dict[int, Records] = {}
    of_demand: dict[int, Records] = {}
    for position, path in enumerate(paths):
        with open_table(path, vocabulary.knows, options) as table:
            origins.append(table.origin)
            layout = vocabulary.plan_layout(table)
            if layout.kind == "sacct":
                of_jobs[position] = sacct_records(table, layout, options, _LABELS, len(paths) == 1, True)
            elif layout.kind == "jobs":
                of_jobs[position] = job_records(table, layout, options, _LABELS, True)
            else:
                of_demand[position] = demand_records(table, layout, options, True)
    vocabulary.check_map_was_used()
    pools = pool_names(paths)
    spans = {position: records.span for position, records in of_jobs.items()}
    runs, demand = RUNS.to_frame(), DEMAND.to_frame()
    if (rows := together(of_jobs, origins)) is not None:
        rows = each_run_once(rows, origins, options)
        warn_of_pending(of_jobs, rows, origins)
        runs = _shaped(whole_jobs(_in_pools(rows, pools), origins), RUNS)
    if (rows := together(of_demand, origins)) is not None:
        demand = _shaped(demand_runs(_in_pools(rows, pools), origins), DEMAND)
        edges = demand.group_by("source").agg(pl.min("start_ms"), pl.max("end_ms"))
        spans |= {source: Period(*edge) for source, *edge in edges.rows()}
    kinds: list[Kind] = ["jobs" if at in of_jobs else "demand" for at in range(len(paths))]
    held = pl.concat(one.select("start_ms", "gpu_type") for one in (runs, demand))
    return Evidence(
        sources=[Source(origin.name, kinds[at], spans.get(at)) for at, origin in enumerate(origins)],
        runs=runs,
        demand=demand,
        warnings=[*(one for origin in origins for one in origin.warnings()), *general_warnings(held)],
    )


def _in_pools(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    if "team" in rows:
        rows = rows.with_columns(pool=pl.coalesce(key for key in ("pool", "team") if key in rows))
    return in_pools(rows, names)


def _shaped(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    rows = rows.rename({"file": "source"})
    return rows.select(
        (pl.col(name) if name in rows else pl.lit(None)).cast(kind).alias(name)
        for name, kind in schema.items()
    )
