"""The names that Python programs may rely on."""

import gpupool

ERRORS = {"Conflict", "Forbidden", "InvalidInput", "NotFound", "PoolError", "Unauthenticated", "Unavailable"}
ANSWERS = {
    *("Applied", "Check", "EventInfo", "GpuInfo", "GuaranteeInfo", "KeyInfo", "LogChunk", "LogPage"),
    *("NodeInfo", "PlacementInfo", "PoolStatus", "RunInfo", "Shutdown", "TeamInfo", "TokenInfo"),
    *("UsageReport", "UsageRow", "Verification", "WorkloadDetail", "WorkloadInfo"),
    *("ClusterChange", "ClusterInfo", "Finding"),
    *("CommitmentInfo", "OverheadItem", "Repricing", "UsageDay", "UsedHours"),
    *("Efficiency", "GpuSnapshot", "LiveGpu", "ProcessInfo"),
    *("GatewayInfo", "KeyUsage", "LogTail", "Percentiles", "SecretInfo", "TrafficInfo"),
    *("EndpointRow", "KeyRow", "Served", "AlertDelivery"),
    *("CauseLoss", "CheckpointAdvice", "JobGoodput", "LostHours", "NodeReliability", "ReliabilityReport"),
    *("RepairStage", "FaultInfo", "NodeDetail", "RemedyInfo", "RepairInfo", "StageInfo"),
    "TaskCounts",
}


def test_the_public_names_are_exactly_these():
    assert sorted(gpupool.__all__) == sorted({"Client", *ERRORS, *ANSWERS})
    assert all(getattr(gpupool, name).__name__ == name for name in gpupool.__all__)
    assert not hasattr(gpupool, "Transport")


def test_one_except_clause_catches_every_error():
    assert {kind.__name__ for kind in gpupool.PoolError.__subclasses__()} == ERRORS - {"PoolError"}
