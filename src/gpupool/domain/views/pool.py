"""The pool, its workloads, events and credentials."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from gpupool.domain.views.traffic import KeyUsage, TrafficInfo


@dataclass(frozen=True, kw_only=True)
class GuaranteeInfo:
    name: str
    project: str
    gpus: int
    held: int
    """Fewer than `gpus` while a block is on the move."""
    in_use: int


@dataclass(frozen=True, kw_only=True)
class TeamInfo:
    name: str
    gpu_type: str
    quota: int
    limit: int | None
    in_use: int
    borrowed: int


@dataclass(frozen=True, kw_only=True)
class ClusterInfo:
    mode: str
    """read_only, observe, enforce or leaving"""
    partitions: list[str]
    """Those that are managed. None listed while managing means all."""
    running_jobs: int
    """Of those that were submitted straight to the cluster, as are the waiting ones."""
    waiting_jobs: int
    recorded_until: datetime | None
    """How far the cluster's accounting has been read."""


@dataclass(frozen=True, kw_only=True)
class ClusterChange:
    changes: list[str]
    dry_run: bool
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class GatewayInfo:
    name: str
    connected: bool
    url: str | None


@dataclass(frozen=True, kw_only=True)
class PoolStatus:
    name: str
    version: str
    pid: int
    url: str
    gateway_url: str
    gateway_pid: int | None
    engine: str
    isolation: str
    shared: bool
    virtual: bool
    timezone: str
    nodes: int
    gpus: int
    """Used, standby, free and unavailable add up to this."""
    gpus_used: int
    gpus_standby: int
    gpus_free: int
    gpus_unavailable: int
    running_jobs: int
    waiting_jobs: int
    endpoints: int
    guarantees: list[GuaranteeInfo]
    teams: list[TeamInfo]
    warnings: list[str]
    cluster: ClusterInfo | None = None
    further_gateways: list[GatewayInfo] = field(default_factory=list)
    database: str = "sqlite"
    """Or postgresql."""


@dataclass(frozen=True, kw_only=True)
class TaskCounts:
    """Of an array. The others add up to `total`."""

    total: int
    waiting: int
    """Also those that never began, once the array has been stopped."""
    running: int
    succeeded: int
    failed: int
    """Or were stopped."""


@dataclass(frozen=True, kw_only=True)
class WorkloadInfo:
    id: str
    name: str
    kind: str
    state: str
    reason: str | None
    reason_code: str | None
    project: str
    team: str
    user: str
    priority: str
    guarantee: str | None
    gpus: int
    """In total: what a job asks for, or what an endpoint's replicas hold."""
    restarts: int
    evictions: int
    exit_code: int | None
    submitted_at: datetime
    ended_at: datetime | None
    replicas: int | None
    ready_replicas: int | None
    tasks: TaskCounts | None = None
    """Of an array, whose own `gpus` are 0: its live tasks are listed as jobs."""
    array_id: str | None = None
    """Of a task."""
    estimated_start_at: datetime | None = None
    """Of a waiting job, if nothing else is submitted. None is unknown."""


@dataclass(frozen=True, kw_only=True)
class PlacementInfo:
    node: str
    gpus: list[int]


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    id: str
    attempt: int
    state: str
    """starting, running, ready or stopping; then succeeded, failed, timed_out, evicted, stopped or lost."""
    detail: str
    gpu_type: str
    placements: list[PlacementInfo]
    standing: str | None
    """While it runs: guaranteed, quota or borrowed."""
    started_at: datetime | None
    ended_at: datetime | None
    checkpoint_at: datetime | None
    exit_code: int | None


@dataclass(frozen=True, kw_only=True)
class Efficiency:
    """Shares are from 0 to 1. None is unknown."""

    gpu_hours: float
    """Busy, idle and unmeasured hours add up to this."""
    busy_gpu_hours: float | None
    idle_gpu_hours: float | None
    unmeasured_gpu_hours: float
    busy_share: float | None
    """Of the measured hours."""
    mean_utilization: float | None
    mean_sm_activity: float | None
    peak_memory_bytes: int | None
    """Of any one GPU."""
    energy_kwh: float | None
    metered_gpu_hours: float
    """Those that the energy is of."""
    virtual: bool


@dataclass(frozen=True, kw_only=True)
class LogTail:
    attempt: int
    lines: list[str]


@dataclass(frozen=True, kw_only=True)
class WorkloadDetail(WorkloadInfo):
    started_at: datetime | None
    load: int | None
    """An endpoint's requests in flight and queued."""
    runs: list[RunInfo]
    spec: dict[str, Any] | None
    """None for callers outside its project, since commands and variables may be private."""
    efficiency: Efficiency | None = None
    """Of the runs that are listed. None until one has held a GPU."""
    log_tail: LogTail | None = None
    """Of a replica that is crashing, or that the last update failed on. Only for its project."""
    traffic: TrafficInfo | None = None
    """Of a live endpoint."""


@dataclass(frozen=True, kw_only=True)
class Applied:
    kind: str
    name: str
    action: str
    """created, updated or unchanged"""
    dry_run: bool
    workload: WorkloadInfo | None
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class LogChunk:
    attempt: int
    rank: int
    node: str
    text: str
    task: int | None = None
    """Its index, in the log of an array."""


@dataclass(frozen=True, kw_only=True)
class LogPage:
    chunks: list[LogChunk]
    cursor: str
    """Pass it back to read on from here."""
    more: bool
    """More has already been written."""
    workload: WorkloadInfo
    """As it was before the chunks were read: once it has ended and `more` is false, the log is complete."""


@dataclass(frozen=True, kw_only=True)
class GpuInfo:
    index: int
    id: str
    guarantee: str | None
    workload_id: str | None
    workload: str | None


@dataclass(frozen=True, kw_only=True)
class NodeInfo:
    name: str
    state: str
    reason: str
    gpus: int
    gpus_free: int
    gpu_type: str
    virtual: bool
    cpus: float
    memory_mib: int
    devices: list[GpuInfo]
    health: str = "unknown"
    """`healthy`, `warned`, `faulty` or `unknown`."""
    health_reason: str = ""


@dataclass(frozen=True, kw_only=True)
class EventInfo:
    id: int
    time: datetime
    kind: str
    actor: str
    subject: str
    message: str
    workload_id: str | None


@dataclass(frozen=True, kw_only=True)
class Check:
    promise: int
    claim: str
    examined: int
    breaches: list[str]


@dataclass(frozen=True, kw_only=True)
class Verification:
    passed: bool
    checks: list[Check]


@dataclass(frozen=True, kw_only=True)
class TokenInfo:
    id: str
    user: str
    role: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    secret: str | None = None
    """Only in the answer that creates it."""
    kind: str = "token"
    """Or `session`, for a browser that is signed in."""


@dataclass(frozen=True, kw_only=True)
class KeyInfo:
    id: str
    project: str
    endpoint: str | None
    """None for a key that opens every endpoint of its project."""
    user: str
    created_at: datetime
    revoked_at: datetime | None
    secret: str | None = None
    """Only in the answer that creates it."""
    name: str | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    usage: KeyUsage = field(default_factory=KeyUsage)
    priority: str = "normal"
    """Or `low`: its requests wait behind all others, and never make an endpoint evict."""


@dataclass(frozen=True, kw_only=True)
class SecretInfo:
    """No answer holds the value."""

    name: str
    project: str | None
    """None for the control plane's own."""
    user: str
    set_at: datetime
    used_by: list[str]
    """The names of the live workloads that it goes to, or the keys of the policy that name it."""


@dataclass(frozen=True, kw_only=True)
class Shutdown:
    pid: int
    jobs: int
    """How many go on running without the control plane."""
    waiting_jobs: int
    endpoints: int
