"""Every GPU at one moment, as the API answers and the Python client returns it. None is unknown."""

from dataclasses import dataclass
from datetime import datetime

BUCKET_OF_STATE = {
    **dict.fromkeys(("busy", "idle", "unmeasured"), "used"),
    **{state: state for state in ("standby", "free", "down", "unknown")},
}
_NOTABLE = ("idle", "down", "unknown", "unmeasured", "busy", "standby", "free")


def notability(state: str, has_stranger: bool, idle_seconds: float | None) -> tuple[bool, int, float]:
    """Sorts breaches first, then the GPUs that have been idle for longest."""
    return not has_stranger, _NOTABLE.index(state), -(idle_seconds or 0)


@dataclass(frozen=True, kw_only=True, slots=True)
class ProcessInfo:
    pid: int
    name: str | None
    unix_user: str | None
    memory_bytes: int | None


@dataclass(frozen=True, kw_only=True, slots=True)
class LiveGpu:
    node: str
    index: int
    gpu_type: str
    virtual: bool
    state: str
    """While it is held: busy, idle or unmeasured. Else standby, free, down or unknown."""
    idle_seconds: float | None = None
    """For how long it has been measured held and idle, without a gap."""
    guarantee: str | None = None
    has_stranger: bool = False
    """A process that is no part of its guarantee's work is on it."""
    workload_id: str | None = None
    workload: str | None = None
    project: str | None = None
    """Its holder's, or else its guarantee's. So is the team."""
    team: str | None = None
    user: str | None = None
    uuid: str | None = None
    utilization: float | None = None
    """From 0 to 1, as is `sm_activity`."""
    sm_activity: float | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    power_w: float | None = None
    temperature_c: float | None = None
    age_seconds: float | None = None
    """Of its node's last reading, also where that is too old to be shown."""
    problem: str | None = None
    """Why it has no reading."""
    processes: list[ProcessInfo] | None = None
    """Also None for callers who may not act on its project."""


@dataclass(frozen=True, kw_only=True)
class GpuSnapshot:
    time: datetime
    total: int
    states: dict[str, int]
    """How many of all GPUs are in each state, listed or not. They add up to `total`."""
    virtual: bool
    power_w: float | None
    metered_gpus: int
    """Those that the power is of."""
    gpus: list[LiveGpu]
    left_out: int
    """For want of room within the limit that was asked for."""
    warnings: list[str]
