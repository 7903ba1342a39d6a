"""Reads instances. A machine's id is its instance's name."""

import re

from google.cloud import compute_v1 as compute

from gpupool.domain.errors import InvalidInput, NotFound
from gpupool.domain.specs.clouds.gcp import NAME
from gpupool.providers.cloud import Machine, MachineState, Maintenance, owner_of
from gpupool.providers.gcp.api import Api, every, find, last_name
from gpupool.providers.gcp.reservations import instant_ms

# A whole instance has its user data, which is most of a long list's size.
_READ = ("name", "status", "labels", "networkInterfaces", "reservationAffinity", "resourceStatus")
_STATES: dict[str, MachineState] = {
    "RUNNING": "running",
    "REPAIRING": "repairing",
    **dict.fromkeys(("PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING"), "stopping"),
    **dict.fromkeys(("TERMINATED", "STOPPED", "SUSPENDED"), "stopped"),
}


def find_instance(api: Api, name: str) -> compute.Instance | None:
    if not re.fullmatch(NAME, name):
        raise InvalidInput(f"'{name}' is not an instance's name. See `gcloud compute instances list`")
    return find(f"show {name}", api.clients.instances.get, instance=name, **api.here)


def get_instance(api: Api, name: str) -> compute.Instance:
    if (found := find_instance(api, name)) is None:
        raise NotFound(f"there is no instance {name} in {api.settings.zone}")
    return found


def list_instances(api: Api, **request: str) -> list[compute.Instance]:
    return every("list instances", api.clients.instances.list, _READ, **api.here, **request)


def state_of(instance: compute.Instance) -> MachineState:
    is_in_maintenance = instance.resource_status.upcoming_maintenance.maintenance_status == "ONGOING"
    return "repairing" if is_in_maintenance else _STATES.get(instance.status, "starting")


def as_machine(cluster: str, instance: compute.Instance) -> Machine:
    node, key = owner_of(cluster, instance.labels)
    first = next(iter(instance.network_interfaces), compute.NetworkInterface())
    status = instance.resource_status
    place = status.physical_host_topology
    path = [part for part in (place.cluster, place.block, place.subblock, place.host) if part]
    path = path or [part for part in status.physical_host.split("/") if part]
    return Machine(
        id=instance.name,
        state=state_of(instance),
        node=node,
        launch_key=key,
        address=first.network_i_p,
        public_address=next((one.nat_i_p for one in first.access_configs), ""),
        reservation=_reservation_of(instance),
        host=status.physical_host or place.host,
        switches=tuple(path[:-1]),
    )


def _reservation_of(instance: compute.Instance) -> str | None:
    if consumed := instance.resource_status.reservation_consumption_info.consumed_reservation:
        return _reservation_name(consumed)
    # A stopped one consumes nothing, but can start nowhere else.
    affinity = instance.reservation_affinity
    is_bound = affinity.consume_reservation_type == "SPECIFIC_RESERVATION" and affinity.values
    return _reservation_name(affinity.values[0]) if is_bound else None


def _reservation_name(link: str) -> str:
    """An adopted machine may name one block of it."""
    return last_name(link.partition("/reservationBlocks/")[0])


def planned_maintenance(instance: compute.Instance) -> Maintenance | None:
    planned = instance.resource_status.upcoming_maintenance
    if (due_ms := instant_ms(planned.window_start_time)) is None:
        return None
    reasons = ", ".join(planned.maintenance_reasons).lower().replace("_", " ")
    return Maintenance(
        instance.name, f"host maintenance: {reasons}" if reasons else "host maintenance", due_ms
    )
