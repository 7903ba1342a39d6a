"""Guest Health Reporting, which has Azure take a host out of service."""

from datetime import UTC, datetime

from azure.mgmt.compute.models import VirtualMachine

from gpupool.domain.errors import PoolError, Unavailable
from gpupool.providers.azure.api import Api
from gpupool.providers.cloud import Complaint

_CATEGORIES = {
    "": "ManualInvestigation",
    "gpu-missing": "HpcMissingGpu",
    "gpu-lost": "HpcMissingGpu",
    "xid-48": "XID48DoubleBitECC",
    "xid-64": "HpcRowRemapFailure",
    "xid-79": "XID79FallenOffBus",
    "xid-94": "XID94ContainedECCError",
    "xid-95": "XID95UncontainedECCError",
    "memory-unrepairable": "HpcRowRemapFailure",
    "driver-hung": "UnhealthyGPUNvidiasmi",
    "nvlink-down": "NvLink",
    "port-down": "IBPortDown",
    "port-flapping": "IBPortFlapping",
}
_BY_FAMILY = {"xid": "GpuXIDError", "dcgm": "HpcGpuDcgmDiagFailure"}


def report_host(api: Api, subscription: str, machine: VirtualMachine, complaint: Complaint) -> str:
    """Gives the reason if there is no report."""
    if not complaint.guest_host:
        return "the node never told its host's name"
    rule = complaint.rule
    category = _CATEGORIES.get(rule) or _BY_FAMILY.get(rule.partition("-")[0], "HpcGenericFailure")
    impact = {
        "startDateTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "impactCategory": f"Resource.Hpc.Unhealthy.{category}",
        "impactDescription": " ".join([complaint.why, *complaint.gpu_uuids]),
        "impactedResourceId": machine.id,
        "additionalProperties": {"PhysicalHostName": complaint.guest_host, "VmUniqueId": machine.vm_id},
    }
    path = f"/subscriptions/{subscription}/providers/Microsoft.Impact/workloadImpacts/{complaint.key}"
    try:
        api.send("take the report", "PUT", path, "2023-02-01-preview", {"properties": impact})
    except Unavailable:
        raise
    except PoolError as error:
        return error.message
    return ""
