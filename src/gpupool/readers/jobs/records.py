"""What one file gives, before it is set beside the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import polars as pl

from gpupool.ledger.periods import Period
from gpupool.readers.cells.names import read_names
from gpupool.readers.origin import Origin
from gpupool.readers.tables.table import LINE

ALIVE = ("running", "suspended", "pending", "completing", "configuring", "stopped", "signaling")
_EVICTED = ("preempted", "requeued", "evicted")


class Status(IntEnum):
    """Of two records of one run, the lower wins."""

    FINISHED = 0
    RESIZED = 1
    RUNNING = 2
    RUNAWAY = 3


@dataclass(frozen=True)
class Records:
    """`rows` has `PERIOD`, `LINE` and labels. Jobs also have `status`, and may have:

    id, raw_id  hashes of the job's ids
    began_ms    the start as it is written, which is the same in every export
    submit_ms   from sacct alone
    final_ms    from tables alone: the end, unless the row may be of a job that was still running
    node        from tables that have a row for each node of a job
    number      the id of a plain Slurm job

    For a plan they also have the columns of `queueing`.
    """

    rows: pl.DataFrame
    tracks_gpus: bool | None
    """None for a file without rows."""
    span: Period | None = None
    """The time in which it has every job, as far as those with and without GPUs show."""
    pending: pl.DataFrame | None = None
    """For a plan: the jobs that had not started, as `pending_jobs` gives them."""


def note_by_file(text: str, rows: pl.DataFrame, origins: Sequence[Origin]) -> None:
    """`rows` have their position among `origins` in `file`."""
    for file, count, line in rows.group_by("file").agg(pl.len(), pl.min(LINE)).rows():
        origins[file].note(text, count, line)


def hashed(ids: pl.Series) -> pl.Series:
    hashes = ids.hash()
    return pl.select(pl.when(ids.is_not_null()).then(hashes)).to_series() if ids.has_nulls() else hashes


def read_states(values: pl.Series) -> pl.Series:
    """`CANCELLED by 7` is `cancelled`."""
    return read_names(values, lambda state: state.lower().partition(" by")[0].replace(" ", "_"))


def lost_to(states: pl.Series) -> pl.Series:
    evicted, faulted = states.is_in(_EVICTED), states == "node_fail"
    causes = pl.Series([None, "eviction", "fault"], dtype=pl.Categorical)
    return causes.gather(evicted.cast(pl.UInt32) + 2 * faulted.cast(pl.UInt32))
