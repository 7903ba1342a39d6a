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
    from gpupool.domain.usage_views import (
        CommitmentInfo,
        OverheadItem,
        Repricing,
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
        EventInfo,
        GpuInfo,
        GuaranteeInfo,
        KeyInfo,
        LogChunk,
        LogPage,
        NodeInfo,
        PlacementInfo,
        PoolStatus,
        RunInfo,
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
            for module in ("domain.errors", "domain.views", "domain.usage_views", "client.client"):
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
    "EventInfo",
    "Finding",
    "Forbidden",
    "GpuInfo",
    "GuaranteeInfo",
    "InvalidInput",
    "KeyInfo",
    "LogChunk",
    "LogPage",
    "NodeInfo",
    "NotFound",
    "OverheadItem",
    "PlacementInfo",
    "PoolError",
    "PoolStatus",
    "Repricing",
    "RunInfo",
    "Shutdown",
    "TeamInfo",
    "TokenInfo",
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
