"""Run training and inference together on one prioritized pool of GPUs.

The names in `__all__` are the public Python API. Every module below this one is private.
"""

# Each process of a pool imports this file, so the names are loaded on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpupool.client.client import Client
    from gpupool.domain.errors import (
        Conflict,
        Forbidden,
        InvalidInput,
        NotFound,
        PoolError,
        Unauthenticated,
        Unavailable,
    )
    from gpupool.domain.finding import Finding
    from gpupool.domain.telemetry_views import GpuSnapshot, LiveGpu, ProcessInfo
    from gpupool.domain.traffic_views import KeyUsage, Percentiles, TrafficInfo
    from gpupool.domain.usage_views import (
        CommitmentInfo,
        EndpointRow,
        KeyRow,
        OverheadItem,
        Repricing,
        Served,
        UsageDay,
        UsageReport,
        UsageRow,
        UsedHours,
    )
    from gpupool.domain.views import (
        Applied,
        Check,
        ClusterChange,
        ClusterInfo,
        Efficiency,
        EventInfo,
        GatewayInfo,
        GpuInfo,
        GuaranteeInfo,
        KeyInfo,
        LogChunk,
        LogPage,
        LogTail,
        NodeInfo,
        PlacementInfo,
        PoolStatus,
        RunInfo,
        SecretInfo,
        Shutdown,
        TeamInfo,
        TokenInfo,
        Verification,
        WorkloadDetail,
        WorkloadInfo,
    )
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in __all__:
            answers = ("domain.views", "domain.usage_views", "domain.telemetry_views", "domain.traffic_views")
            for module in ("domain.errors", *answers, "client.client"):
                if found := getattr(import_module(f"gpupool.{module}"), name, None):
                    return found
        raise AttributeError(f"module 'gpupool' has no attribute '{name}'")


__all__ = [
    "Applied",
    "Check",
    "Client",
    "ClusterChange",
    "ClusterInfo",
    "CommitmentInfo",
    "Conflict",
    "Efficiency",
    "EndpointRow",
    "EventInfo",
    "Finding",
    "Forbidden",
    "GatewayInfo",
    "GpuInfo",
    "GpuSnapshot",
    "GuaranteeInfo",
    "InvalidInput",
    "KeyInfo",
    "KeyRow",
    "KeyUsage",
    "LiveGpu",
    "LogChunk",
    "LogPage",
    "LogTail",
    "NodeInfo",
    "NotFound",
    "OverheadItem",
    "Percentiles",
    "PlacementInfo",
    "PoolError",
    "PoolStatus",
    "ProcessInfo",
    "Repricing",
    "RunInfo",
    "SecretInfo",
    "Served",
    "Shutdown",
    "TeamInfo",
    "TokenInfo",
    "TrafficInfo",
    "Unauthenticated",
    "Unavailable",
    "UsageDay",
    "UsageReport",
    "UsageRow",
    "UsedHours",
    "Verification",
    "WorkloadDetail",
    "WorkloadInfo",
]
