"""Gets an instance off a faulty host, or through its host's maintenance."""

from google.cloud import compute_v1 as compute

from gpupool.domain.errors import PoolError, Unauthenticated, Unavailable
from gpupool.providers.cloud import Complaint
from gpupool.providers.gcp.api import Api, every, last_name
from gpupool.providers.gcp.errors import TurnedAway
from gpupool.providers.gcp.instances import find_instance, get_instance, planned_maintenance, state_of
from gpupool.providers.gcp.shapes import shape_named

_GONE = "the machine is gone"
_BEHAVIOURS = {
    "SILENT_DATA_CORRUPTION": ("gpu-wrong", "all-reduce-wrong"),
    "PERFORMANCE": ("gpu-slow", "all-reduce-slow", "power-brake", "hardware-slowdown", "pcie-narrow"),
    "UNRECOVERABLE_GPU_ERROR": ("xid-", "sxid-", "gpu-", "memory-", "nvlink-", "dcgm-", "driver-"),
}


def withdraw(api: Api, name: str, complaint: Complaint) -> str:
    if (instance := find_instance(api, name)) is None:
        return _GONE
    await_reports(api, instance)
    if refusal := _report(api, name, complaint):
        return f"the host was not reported ({refusal}); {_stop(api, name)}"
    if shape_named(last_name(instance.machine_type)).rdma_subnets:
        return "reported the host; Google moves the machine if it has a sound host, else repairs this one"
    return "reported the host; the machine waits for its repair, which takes 3 to 14 days or more"


def maintain(api: Api, name: str) -> str:
    if (instance := find_instance(api, name)) is None:
        return _GONE
    if state_of(instance) == "repairing":
        return "its maintenance has begun"
    if planned_maintenance(instance) is None:
        return "no maintenance is planned"
    if instance.status != "RUNNING" or not instance.resource_status.upcoming_maintenance.can_reschedule:
        return f"its maintenance cannot be started early; {_stop(api, name)}"
    method = api.clients.instances.perform_maintenance_unary
    api.change(f"maintain {name}", method, instance=name, **api.here)
    return "started its host's maintenance"


def await_reports(api: Api, instance: compute.Instance) -> None:
    """While one is under way a second is refused, and deleting the instance fails it."""
    method = api.clients.zone_operations.list
    for one in every("list operations", method, filter=f"targetId = {instance.id}", **api.here):
        if one.operation_type.endswith("reportHostAsFaulty"):
            api.ended(f"report the host of {instance.name}", one)


def _report(api: Api, name: str, complaint: Complaint) -> str:
    """Why it was refused, if it was."""
    fitting = (behaviour for behaviour, rules in _BEHAVIOURS.items() if complaint.rule.startswith(rules))
    words = " ".join(filter(None, (complaint.rule, complaint.why, *complaint.gpu_uuids)))
    reason = {"behavior": next(fitting, "BEHAVIOR_UNSPECIFIED"), "description": words[:1000]}
    try:
        api.change(
            f"report the host of {name}",
            api.clients.instances.report_host_as_faulty_unary,
            instance=name,
            request_id=complaint.key,  # So a repeat does not report the sound host that it has moved to.
            instances_report_host_as_faulty_request_resource={
                "disruption_schedule": "IMMEDIATE",
                "fault_reasons": [reason],
            },
            **api.here,
        )
    except TurnedAway as error:
        return error.message
    except (Unavailable, Unauthenticated):
        raise
    except PoolError as error:
        return error.message
    return ""


def _stop(api: Api, name: str) -> str:
    if state_of(get_instance(api, name)) == "repairing":
        return "Google is repairing the machine"
    method = api.clients.instances.stop_unary
    api.change(f"stop {name}", method, instance=name, discard_local_ssd=True, **api.here)
    return "stopped the machine, which may start on the same host"
