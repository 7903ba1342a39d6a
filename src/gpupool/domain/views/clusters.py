"""What `gpupool cluster` answers about a cluster that gpupool has built. Fields are only ever added."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class MachineInfo:
    name: str
    role: str
    """`head`, `backup` or `worker`."""
    origin: str
    """`host`, `adopted`, `reserved`, `on-demand` or `controller`."""
    state: str
    reason: str = ""
    is_proven: bool
    """This machine has been in service."""
    since: datetime
    """From when it is launching, waiting for capacity, or has been joined."""
    address: str
    machine_id: str
    gpus: int | None
    gpu_type: str | None
    version: str | None
    """None until it runs the one that it was last given."""


@dataclass(frozen=True, kw_only=True)
class UpgradeInfo:
    to: str
    stage: str
    """`backing-up`, `fetching`, `controllers`, `nodes`, `keeper` or `done`."""
    backup: str
    failure: str
    """Why it goes back to the version before, or did not begin."""


@dataclass(frozen=True, kw_only=True)
class ClusterStatus:
    name: str
    provider: str
    version: str
    previous_version: str | None
    url: str
    gateway_url: str
    is_settled: bool
    """Nothing that was asked for is still under way."""
    machines: list[MachineInfo]
    upgrade: UpgradeInfo | None = None
    on_demand_spent: float | None = None
    """This month, by the spec's price."""
    warnings: list[str] = field(default_factory=list)
