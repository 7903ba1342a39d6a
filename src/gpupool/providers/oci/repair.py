"""Reports a faulty host, and reads planned maintenance."""

from collections.abc import Sequence
from typing import Any

from oci.core.models import UpdateInstanceDetails

from gpupool.domain.errors import Forbidden, InvalidInput
from gpupool.domain.instants import to_ms
from gpupool.providers.cloud import Maintenance
from gpupool.providers.oci.api import Api, ask, every

_NAMESPACE, _KEY = "ComputeInstanceHostActions", "CustomerReportedHostStatus"
_TO_COME = ("SCHEDULED", "QUEUED", "STARTED", "PROCESSING")


def report_host(api: Api, id: str) -> str:
    """OCI reads the tag when the instance is terminated."""
    now = ask(f"show {id}", api.compute.get_instance, id)
    tags = now.data.defined_tags or {}
    if tags.get(_NAMESPACE, {}).get(_KEY) != "unhealthy":
        # An update replaces all defined tags.
        merged = tags | {_NAMESPACE: tags.get(_NAMESPACE, {}) | {_KEY: "unhealthy"}}
        details = UpdateInstanceDetails(defined_tags=merged)
        try:
            ask(f"tag {id}", api.compute.update_instance, id, details, if_match=now.headers.get("etag"))
        except (InvalidInput, Forbidden) as error:
            tag = f"{_NAMESPACE}.{_KEY}"
            return f"the host was not reported, which needs the defined tag {tag} ({error.message})"
    return "reported the host as unhealthy"


def planned_maintenance(api: Api, ids: Sequence[str]) -> list[Maintenance]:
    """The first that will disturb each machine."""
    asked, method = set(ids), api.compute.list_instance_maintenance_events
    planned = [
        Maintenance(one.instance_id, _why(one), to_ms(one.time_window_start or one.time_hard_due_date))
        for one in every("list maintenance", method, api.settings.compartment)
        if one.instance_id in asked and one.lifecycle_state in _TO_COME and one.instance_action != "NONE"
        if one.time_window_start or one.time_hard_due_date
    ]
    return list({one.machine: one for one in sorted(planned, key=lambda one: -one.due_ms)}.values())


def _why(event: Any) -> str:
    return f"{event.maintenance_reason}, by {event.instance_action}".lower().replace("_", " ")
