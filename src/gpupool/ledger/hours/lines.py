"""The buckets, and the lines of the account."""

from enum import StrEnum
from typing import NamedTuple

from gpupool.ledger.record.facts import BlockFact, RunFact
from gpupool.ledger.record.replicas import ReplicaFact


class Bucket(StrEnum):
    USED = "used"
    DOWN = "down"
    STANDBY = "standby"
    FREE = "free"
    UNPROVISIONED = "unprovisioned"
    UNKNOWN = "unknown"


class Line(NamedTuple):
    """The finest grain of the account."""

    bucket: Bucket
    commitment: str
    gpu_type: str | None
    project: str | None = None
    team: str | None = None
    user: str | None = None
    workload: str | None = None
    pool: str | None = None
    """Only where one set of books has several."""
    endpoint: str | None = None
    """The workload again, if it is an endpoint. Kept pages have this, and not `workload`."""


def line_with(line: Line, fact: RunFact | BlockFact) -> Line:
    """The line of a GPU once the run or the block has it: the first bucket that applies."""
    if isinstance(fact, RunFact):
        whose = fact.project, fact.team, fact.user, fact.workload
        endpoint = fact.workload if isinstance(fact, ReplicaFact) else None
        return Line(Bucket.USED, line.commitment, line.gpu_type, *whose, None, endpoint)
    if line.bucket is Bucket.FREE:
        return Line(Bucket.STANDBY, line.commitment, line.gpu_type, fact.project, fact.team)
    return line
