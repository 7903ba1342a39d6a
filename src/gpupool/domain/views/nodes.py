"""What the pool answers about one node's health."""

from dataclasses import dataclass
from datetime import datetime

from gpupool.domain.views.pool import NodeInfo


@dataclass(frozen=True, kw_only=True)
class FaultInfo:
    rule: str
    action: str
    meaning: str
    subject: str
    evidence: list[str]
    seen_at: datetime


@dataclass(frozen=True, kw_only=True)
class RepairInfo:
    cause: str
    """A health rule, or `maintenance`, `new-node` or `routine-test`."""
    step: str
    remedy: str
    note: str
    """What it waits for."""
    began_at: datetime
    fault: FaultInfo | None


@dataclass(frozen=True, kw_only=True)
class StageInfo:
    name: str
    result: str
    """`passed`, `failed` or `not-run`."""
    detail: str


@dataclass(frozen=True, kw_only=True)
class RemedyInfo:
    time: datetime
    node: str
    """The name that the hardware had then."""
    rule: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class NodeDetail(NodeInfo):
    hardware: list[str]
    """Its GPUs' UUIDs, as its monitor has seen them."""
    booted_at: datetime | None
    repair: RepairInfo | None
    findings: list[FaultInfo]
    """What its monitor reports now, and warnings of the last hour."""
    tested_at: datetime | None
    tests: list[StageInfo]
    remedies: list[RemedyInfo]
    """What its hardware was given in the last week."""
