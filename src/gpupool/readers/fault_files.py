"""Files of node faults, as one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from gpupool.ledger.periods import Period
from gpupool.planner.evidence import FAULTS
from gpupool.readers.faults.events import paired
from gpupool.readers.faults.fault_table import FaultRecords, fault_records
from gpupool.readers.file_names import check_stdin_once
from gpupool.readers.jobs.records import note_by_file
from gpupool.readers.jobs.vocabulary import Vocabulary
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin
from gpupool.readers.tables.opening import open_table
from gpupool.readers.tables.table import LINE


@dataclass(frozen=True)
class FaultFiles:
    faults: pl.DataFrame
    """As `FAULTS`, where `source` is a position among the paths."""
    spans: list[Period | None]
    """The time that each file accounts for."""
    warnings: list[str]


def read_fault_files(paths: Sequence[Path], options: ReadOptions) -> FaultFiles:
    """A path of `-` is standard input."""
    check_stdin_once(paths)
    vocabulary = Vocabulary(options.mapping)
    origins, files = [], {}
    for position, path in enumerate(paths):
        with open_table(path, vocabulary.knows, options) as table:
            origins.append(table.origin)
            files[position] = fault_records(table, vocabulary.fault_layout(table), options)
    vocabulary.check_map_was_used()
    faults = each_fault_once(files, origins)
    warnings = [warning for origin in origins for warning in origin.warnings()]
    return FaultFiles(faults, [records.span for records in files.values()], warnings)


def each_fault_once(files: Mapping[int, FaultRecords], origins: Sequence[Origin]) -> pl.DataFrame:
    """As `FAULTS`. `files` are by their position among `origins`."""
    tables = [one.rows.with_columns(file=pl.lit(position, pl.UInt32)) for position, one in files.items()]
    if not tables:
        return FAULTS.to_frame()
    spans = [table for table in tables if "start_ms" in table]
    if events := [table for table in tables if "at_ms" in table]:
        spans.append(paired(pl.concat(events), origins))
    faults = pl.concat(spans, how="diagonal").sort("file", LINE)
    # Slurm keeps only the last reason, so a later export may give an open fault another.
    ends_elsewhere = pl.col("end_ms").is_null() & (
        pl.col("file")
        != pl.col("file").filter(pl.col("end_ms").is_not_null()).first().over("node", "start_ms")
    )
    again = ~pl.struct("node", "start_ms", "end_ms", "cause").is_first_distinct() | ends_elsewhere.fill_null(
        False
    )
    note_by_file("skipped {rows} with a fault that another row also has", faults.filter(again), origins)
    faults = _outages(faults.filter(~again)).rename({"file": "source"})
    return faults.select(FAULTS.names()).cast(FAULTS).sort("source", "start_ms", "node", "end_ms", "cause")


def _outages(faults: pl.DataFrame) -> pl.DataFrame:
    """Slurm ends one event and begins another whenever a node that is out changes its state."""
    if "is_slurm" not in faults or not faults["is_slurm"].any():
        return faults
    is_slurm = pl.col("is_slurm").fill_null(False)
    events = faults.filter(is_slurm).sort("node", "start_ms", "end_ms", nulls_last=True)
    goes_on = (pl.col("start_ms") == pl.col("end_ms").shift()) & (pl.col("node") == pl.col("node").shift())
    outages = events.group_by((~goes_on.fill_null(False)).cum_sum().alias("outage")).agg(
        pl.exclude("end_ms").first(ignore_nulls=True), pl.last("end_ms")
    )
    return pl.concat([faults.filter(~is_slurm), outages.select(faults.columns)])
