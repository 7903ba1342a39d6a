"""Run training and inference together on one prioritized pool of GPUs.

The names in `__all__` are the public Python API. Every module below this one is private.
"""

# Each process of a pool imports this file, so the names are loaded on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpupool.client.client import Client
    from gpupool.domain.clusters.finding import Finding
    from gpupool.domain.errors import (
        Conflict,
        Forbidden,
        InvalidInput,
        NotFound,
        PoolError,
        Unauthenticated,
        Unavailable,
    )
    from gpupool.domain.views.alerts import AlertDelivery
    from gpupool.domain.views.nodes import FaultInfo, NodeDetail, RemedyInfo, RepairInfo, StageInfo
    from gpupool.domain.views.pool import (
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
        TaskCounts,
        TeamInfo,
        TokenInfo,
        Verification,
        WorkloadDetail,
        WorkloadInfo,
    )
    from gpupool.domain.views.reliability import (
        CauseLoss,
        CheckpointAdvice,
        JobGoodput,
        LostHours,
        NodeReliability,
        ReliabilityReport,
        RepairStage,
    )
    from gpupool.domain.views.telemetry import GpuSnapshot, LiveGpu, ProcessInfo
    from gpupool.domain.views.traffic import KeyUsage, Percentiles, TrafficInfo
    from gpupool.domain.views.usage import (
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
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in __all__:
            kinds = ("pool", "usage", "telemetry", "traffic", "nodes", "reliability", "alerts")
            answers = (f"domain.views.{kind}" for kind in kinds)
            for module in ("domain.errors", *answers, "client.client"):
                if found := getattr(import_module(f"gpupool.{module}"), name, None):
                    return found
        raise AttributeError(f"module 'gpupool' has no attribute '{name}'")


__all__ = [
    "AlertDelivery",
    "Applied",
    "CauseLoss",
    "Check",
    "CheckpointAdvice",
    "Client",
    "ClusterChange",
    "ClusterInfo",
    "CommitmentInfo",
    "Conflict",
    "Efficiency",
    "EndpointRow",
    "EventInfo",
    "FaultInfo",
    "Finding",
    "Forbidden",
    "GatewayInfo",
    "GpuInfo",
    "GpuSnapshot",
    "GuaranteeInfo",
    "InvalidInput",
    "JobGoodput",
    "KeyInfo",
    "KeyRow",
    "KeyUsage",
    "LiveGpu",
    "LogChunk",
    "LogPage",
    "LogTail",
    "LostHours",
    "NodeDetail",
    "NodeInfo",
    "NodeReliability",
    "NotFound",
    "OverheadItem",
    "Percentiles",
    "PlacementInfo",
    "PoolError",
    "PoolStatus",
    "ProcessInfo",
    "ReliabilityReport",
    "RemedyInfo",
    "RepairInfo",
    "RepairStage",
    "Repricing",
    "RunInfo",
    "SecretInfo",
    "Served",
    "Shutdown",
    "StageInfo",
    "TaskCounts",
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
