"""Tables of jobs, demand, requests and faults, as what a plan is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from gpupool.ledger.periods import Period
from gpupool.planner.evidence import DEMAND, REQUESTS, RUNS, Evidence, Kind, Source
from gpupool.readers.fault_files import each_fault_once
from gpupool.readers.faults.fault_table import FaultRecords, fault_records
from gpupool.readers.file_names import pool_names
from gpupool.readers.jobs.demand import demand_records, demand_runs
from gpupool.readers.jobs.gathering import each_run_once, in_pools, slice_warnings, together
from gpupool.readers.jobs.job_table import job_records
from gpupool.readers.jobs.pending import warn_of_pending
from gpupool.readers.jobs.records import Records
from gpupool.readers.jobs.sacct import sacct_records
from gpupool.readers.jobs.vocabulary import Vocabulary
from gpupool.readers.jobs.whole_jobs import whole_jobs
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin
from gpupool.readers.requests.request_table import RequestRecords, request_records
from gpupool.readers.requests.windows import request_windows
from gpupool.readers.tables.opening import open_table

_LABELS = ("pool", "project", "team", "gpu_type", "lost_to")


@dataclass
class _Files:
    """The records of each kind are by their file's position."""

    origins: list[Origin] = field(default_factory=list)
    kinds: list[Kind] = field(default_factory=list)
    jobs: dict[int, Records] = field(default_factory=dict)
    demand: dict[int, Records] = field(default_factory=dict)
    requests: dict[int, RequestRecords] = field(default_factory=dict)
    faults: dict[int, FaultRecords] = field(default_factory=dict)


def evidence_of_tables(paths: Sequence[Path], options: ReadOptions) -> Evidence:
    files, pools = _read(paths, options), pool_names(paths)
    origins = files.origins
    runs, demand, requests = RUNS.to_frame(), DEMAND.to_frame(), REQUESTS.to_frame()
    if (rows := together(files.jobs, origins)) is not None:
        rows = each_run_once(rows, origins, options)
        warn_of_pending(files.jobs, rows, origins)
        runs = _shaped(whole_jobs(_in_pools(rows, pools), origins), RUNS)
    if (rows := together(files.demand, origins)) is not None:
        demand = _shaped(demand_runs(_in_pools(rows, pools), origins), DEMAND)
    if files.requests:
        requests = _shaped(request_windows(_in_pools(_joined(files.requests), pools), origins), REQUESTS)
    faults = each_fault_once(files.faults, origins)
    spans = {at: records.span for some in (files.jobs, files.faults) for at, records in some.items()}
    spans |= _edges(demand) | _edges(requests)
    held = pl.concat(one.select("start_ms", "gpu_type") for one in (runs, demand))
    return Evidence(
        sources=[Source(origin.name, files.kinds[at], spans.get(at)) for at, origin in enumerate(origins)],
        runs=runs,
        demand=demand,
        requests=requests,
        faults=faults,
        warnings=[*(one for origin in origins for one in origin.warnings()), *slice_warnings(held)],
    )


def _read(paths: Sequence[Path], options: ReadOptions) -> _Files:
    vocabulary, files = Vocabulary(options.mapping), _Files()
    for at, path in enumerate(paths):
        with open_table(path, vocabulary.knows, options) as table:
            layout = vocabulary.plan_layout(table)
            files.origins.append(table.origin)
            files.kinds.append("jobs" if layout.kind == "sacct" else layout.kind)
            if layout.kind == "sacct":
                files.jobs[at] = sacct_records(
                    table, layout, options, _LABELS, len(paths) == 1, for_plan=True
                )
            elif layout.kind == "jobs":
                files.jobs[at] = job_records(table, layout, options, _LABELS, for_plan=True)
            elif layout.kind == "demand":
                files.demand[at] = demand_records(table, layout, options, for_plan=True)
            elif layout.kind == "faults":
                files.faults[at] = fault_records(table, layout, options)
            elif records := request_records(table, layout, options):
                files.requests[at] = records
    vocabulary.check_map_was_used()
    return files


def _joined(files: Mapping[int, RequestRecords]) -> pl.DataFrame:
    tables = (
        one.rows.with_columns(file=pl.lit(at, pl.UInt32), are_steps=one.are_steps)
        for at, one in files.items()
    )
    return pl.concat(tables, how="diagonal")


def _in_pools(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    if "team" in rows:
        rows = rows.with_columns(pool=pl.coalesce(key for key in ("pool", "team") if key in rows))
    return in_pools(rows, names)


def _shaped(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    rows = rows.rename({"file": "source"})
    return rows.select(pl.col(name) if name in rows else pl.lit(None).alias(name) for name in schema).cast(
        schema
    )


def _edges(rows: pl.DataFrame) -> dict[int, Period | None]:
    edges = rows.group_by("source").agg(pl.min("start_ms"), pl.max("end_ms"))
    return {source: Period(start_ms, end_ms) for source, start_ms, end_ms in edges.rows()}
