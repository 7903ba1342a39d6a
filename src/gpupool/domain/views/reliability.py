"""How often nodes fail and what that costs, as the API and the Python client give it. None is unknown.

Fields are only ever added. Money is by currency, and empty where no commitment with a price covers the GPUs.
"""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

MOST_NODES = 100
MOST_JOBS = 1000
CHECKPOINT_TIME = "5m"
RESTART_TIME = "1m"


@dataclass(frozen=True, kw_only=True)
class RepairStage:
    stage: str
    """`unknown` is time that nobody watched, or in which the pool was not the one at work on the node."""
    repairs: int
    """Those that went through it."""
    mean_hours: float
    """Over all repairs, so that the stages add up to the MTTR."""
    median_hours: float
    """Of those that went through it."""


@dataclass(frozen=True, kw_only=True)
class LostHours:
    down_gpu_hours: float
    """Without the GPUs on which a run was still finishing."""
    redone_gpu_hours: float | None
    """Work since a checkpoint that had to be done again."""
    down_cost: dict[str, Decimal]
    redone_cost: dict[str, Decimal]
    cost: dict[str, Decimal]
    unpriced_gpu_hours: float
    """Of both kinds, those that the costs leave out."""


@dataclass(frozen=True, kw_only=True)
class CauseLoss(LostHours):
    cause: str | None
    is_planned: bool
    outages: int
    """Those that began in the period."""
    mttr_hours: float | None
    """Of planned outages, their mean length."""


@dataclass(frozen=True, kw_only=True)
class NodeReliability:
    pool: str | None
    """None for a node in a file of faults."""
    node: str
    faults: int
    down_hours: float
    commonest_cause: str | None
    is_down_at_end: bool


@dataclass(frozen=True, kw_only=True)
class JobGoodput:
    """All runs with one name, project and user."""

    pool: str
    project: str
    workload: str
    user: str
    gpu_hours: float
    faults: int
    """Runs that lost work to one."""
    lost_to_faults_gpu_hours: float
    lost_to_planned_gpu_hours: float
    """To a drain for maintenance that did not wait for it."""
    lost_to_evictions_gpu_hours: float
    goodput: float
    """The share of its GPU-hours that was not lost."""


@dataclass(frozen=True, kw_only=True)
class CheckpointAdvice:
    gpus: int
    nodes: int
    mtbf_hours: float
    """Of such a job."""
    interval_hours: float
    """Of work between two checkpoints."""
    efficiency: float
    """The share of its time that would be left after checkpoints, restarts and work done again."""


@dataclass(frozen=True, kw_only=True)
class ReliabilityReport:
    faults: int | None
    """Those that began in the period. None where no part of it is on record."""
    mtbf_hours: float | None
    """Between two faults anywhere in the fleet. None also where there was none."""
    mtbf_node_hours: float | None
    mtbf_gpu_hours: float | None
    mttr_hours: float | None
    """The mean over `repairs`, each at its whole length."""
    median_repair_hours: float | None
    repairs: int
    """The faults that are over."""
    availability: float | None
    """The share of the nodes' watched time that was not lost to faults, from 0 to 1."""
    open_at_start: int
    """Faults from before the period, of which only the hours within it count."""
    open_at_end: int
    start: datetime | None
    """None for a trace without dates."""
    end: datetime | None
    timezone: str
    watched_hours: float
    nodes: float | None
    """The mean over the watched time, as is the next."""
    gpus: float | None
    down_node_hours: float | None
    stages: list[RepairStage]
    lost: LostHours | None
    """The sum of the causes that are not planned."""
    planned: LostHours | None
    """None where the record does not tell planned outages from faults."""
    causes: list[CauseLoss]
    """Faults before planned outages, and the most hours first."""
    worst_nodes: list[NodeReliability]
    """By faults and then by hours down; at most `MOST_NODES`."""
    goodput: float | None
    """Of all jobs."""
    jobs: list[JobGoodput]
    """Those that lost the most first; at most `MOST_JOBS`."""
    checkpoint_seconds: float
    restart_seconds: float
    checkpoints: list[CheckpointAdvice]
    pools: list[str]
    virtual: bool
    warnings: list[str]
