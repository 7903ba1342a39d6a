"""What a plan is made from: past work, demand and faults, each still on the clock of its source."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import polars as pl

from gpupool.domain.specs.pool import Guarantee
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.periods import Period
from gpupool.ledger.record.outages import Outage

_WHOSE: dict[str, type[pl.DataType]] = {
    "source": pl.Int64,
    "pool": pl.String,
    "team": pl.String,
    "project": pl.String,
    "gpu_type": pl.String,
    "start_ms": pl.Int64,
    "end_ms": pl.Int64,
}
"""`source` is a position in `Evidence.sources`. `team`, `project` and `gpu_type` are null where unknown.

`pool` is never null: it is the pool's column, or else the team's, or else the source's name.
"""

RUNS = pl.Schema(
    _WHOSE
    | {
        "gpus": pl.Float64,
        "line": pl.Int64,
        "job": pl.UInt64,
        "submit_ms": pl.Int64,
        "has_start": pl.Boolean,
        "nodes": pl.Int64,
        "priority": pl.String,
        "time_limit_ms": pl.Int64,
        "guarantee": pl.String,
        "lost_to": pl.String,
    }
)
"""A row for each run of a job and each GPU type. `gpus` is above 0, and is the sum over its nodes.

Null where unknown: all of these but `has_start`, which is false where the submission stands in for the
start. Runs of one pool with the same `job` are one job that was requeued. `priority` is as it is written.
"""

DEMAND = pl.Schema(
    _WHOSE
    | {
        "gpus": pl.Float64,
        "line": pl.Int64,
        "waiting_gpus": pl.Float64,
        "capacity_gpus": pl.Float64,
        "replica_gpus": pl.Int64,
        "guarantee": pl.String,
    }
)
"""GPUs in use from start to end: a table of demand, with its rows of 0, or a ledger's replicas.

Rows add up where they overlap. `gpus` is null where a table's cell is empty, and the others where unknown.
"""

REQUESTS = pl.Schema(_WHOSE | {"requests": pl.Float64, "tokens": pl.Float64})
"""Totals for each window. A pool's windows do not overlap; time that was not observed has none.

`tokens`, in and out together, is null where unknown.
"""

FAULTS = pl.Schema(
    {
        "source": pl.Int64,
        "node": pl.String,
        "start_ms": pl.Int64,
        "end_ms": pl.Int64,
        "gpus": pl.Int64,
        "cause": pl.String,
    }
)
"""A node's faults may overlap. `end_ms` is null for one that is not over; `gpus` and `cause` if unknown."""

Kind = Literal["jobs", "demand", "requests", "faults", "ledger"]


class Source(NamedTuple):
    name: str
    """A file's path as it was given, or a pool's name."""
    kind: Kind
    span: Period | None
    """The time that it accounts for. None if it has no rows."""


class Fleet(NamedTuple):
    """The nodes of one type that a pool had when its record ends."""

    source: int
    pool: str
    gpu_type: str
    nodes: int
    gpus: int
    node_gpus: int
    """Of the commonest node."""
    node_ms: int
    """The time on record of all the nodes that it ever had, up or down."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    sources: list[Source]
    runs: pl.DataFrame = field(default_factory=RUNS.to_frame)
    demand: pl.DataFrame = field(default_factory=DEMAND.to_frame)
    requests: pl.DataFrame = field(default_factory=REQUESTS.to_frame)
    faults: pl.DataFrame = field(default_factory=FAULTS.to_frame)
    """Those of files of faults."""
    outages: list[Outage] = field(default_factory=list)
    """Those of ledgers."""
    fleets: list[Fleet] = field(default_factory=list)
    """This and the next four come from ledgers alone, as things stood when their records end."""
    contracts: list[Contract] = field(default_factory=list)
    guarantees: dict[str, Guarantee] = field(default_factory=dict)
    quotas: dict[str, int | dict[str, int]] = field(default_factory=dict)
    timezone: str | None = None
    is_virtual: bool = False
    warnings: list[str] = field(default_factory=list)
