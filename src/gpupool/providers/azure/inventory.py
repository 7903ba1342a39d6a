"""Reads machines. Their tags, their state and their addresses come from three different lists."""

import re
from collections.abc import Sequence
from typing import Any

from azure.mgmt.compute.models import VirtualMachine, VirtualMachineInstanceView

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import to_ms
from gpupool.domain.specs.clouds.azure import Azure
from gpupool.providers.azure.api import Api, answer_to, group_and_name
from gpupool.providers.azure.reservations import Reservations
from gpupool.providers.cloud import CLUSTER_TAG, Machine, MachineState, Maintenance, owner_of

_POWER_STATES: dict[str, MachineState] = {
    "running": "running",
    "starting": "starting",
    "stopping": "stopping",
    "deallocating": "stopping",
    "stopped": "stopped",
    "deallocated": "stopped",
}


def status_of(view: VirtualMachineInstanceView | None, kind: str) -> tuple[str, str]:
    """What follows `PowerState/` or `ProvisioningState/` in a status's code, and its message."""
    for status in (view.statuses if view else None) or ():
        if (code := status.code or "").startswith(f"{kind}/"):
            return code.partition("/")[2], status.message or ""
    return "", ""


def state_of(view: VirtualMachineInstanceView | None) -> MachineState:
    provisioning, power = status_of(view, "ProvisioningState")[0], status_of(view, "PowerState")[0]
    if provisioning in ("deleting", "creating"):
        return "deleting" if provisioning == "deleting" else "starting"
    # One that got no host has no power state.
    return _POWER_STATES.get(power, "stopped" if provisioning.startswith("failed") else "starting")


class Inventory:
    def __init__(self, api: Api, settings: Azure, cluster: str, reservations: Reservations) -> None:
        self._api, self._settings, self._cluster, self._reservations = api, settings, cluster, reservations
        self._client = api.compute.virtual_machines

    def id_of(self, name: str) -> str:
        group = f"/subscriptions/{self._settings.subscription}/resourcegroups/{self._settings.resource_group}"
        return f"{group}/providers/microsoft.compute/virtualmachines/{name}".lower()

    def is_ours(self, tags: dict[str, str] | None) -> bool:
        return (tags or {}).get(CLUSTER_TAG) == self._cluster

    def find(self, id: str) -> VirtualMachine | None:
        form = f"/subscriptions/{self._settings.subscription}/resourceGroups/NAME/providers/"
        form += "Microsoft.Compute/virtualMachines/NAME"
        if not re.fullmatch(form.replace("NAME", "[^/]+"), id, re.IGNORECASE):
            raise InvalidInput(f"'{id}' is no machine of this subscription. Give its whole id: {form}")
        return self._api.find(id, lambda: self._client.get(*group_and_name(id), expand="instanceView"))

    def machine(self, found: VirtualMachine) -> Machine:
        (reservation,) = self._reservations.used_by([found])
        return self._as_machine(found, found.instance_view, reservation, {})

    def machines(self) -> list[Machine]:
        group, network = self._settings.resource_group, self._api.network
        listed = answer_to("list machines", lambda: list(self._client.list(group)))
        if not (ours := [one for one in listed if self.is_ours(one.tags)]):
            return []
        views = self._views()
        listed_interfaces = answer_to("list interfaces", lambda: list(network.network_interfaces.list(group)))
        interfaces = {str(one.id).lower(): one for one in listed_interfaces}
        machines = []
        for one, reservation in zip(ours, self._reservations.used_by(ours), strict=True):
            if (view := views.get(id := str(one.id).lower())) is None:
                if (again := self.find(id)) is None:
                    continue
                view = again.instance_view
            machines.append(self._as_machine(one, view, reservation, interfaces))
        return machines

    def maintenance(self, ids: Sequence[str]) -> list[Maintenance]:
        views, planned = self._views(), []
        for id in ids:
            status = view.maintenance_redeploy_status if (view := views.get(id.lower())) else None
            if status is None or status.last_operation_result_code == "MaintenanceCompleted":
                continue
            if start := status.maintenance_window_start_time:
                planned.append(Maintenance(id, "planned maintenance of its host", to_ms(start)))
        return planned

    def _views(self) -> dict[str, VirtualMachineInstanceView | None]:
        """Only the list of a whole subscription gives them."""
        listed = answer_to("list machines' states", lambda: list(self._client.list_all(status_only="true")))
        return {str(one.id).lower(): one.instance_view for one in listed}

    def _as_machine(
        self,
        found: VirtualMachine,
        view: VirtualMachineInstanceView | None,
        reservation: str | None,
        interfaces: dict[str, Any],
    ) -> Machine:
        node, launch_key = owner_of(self._cluster, found.tags or {})
        private, public = self._addresses(found, interfaces)
        return Machine(str(found.id).lower(), state_of(view), node, launch_key, private, public, reservation)

    def _addresses(self, found: VirtualMachine, interfaces: dict[str, Any]) -> tuple[str, str]:
        network = self._api.network
        if not (attached := found.network_profile and found.network_profile.network_interfaces):
            return "", ""
        id = next((one for one in attached if one.primary), attached[0]).id.lower()
        interface = interfaces.get(id) or self._api.find(
            id, lambda: network.network_interfaces.get(*group_and_name(id))
        )
        if not interface or not interface.ip_configurations:
            return "", ""
        first, public = interface.ip_configurations[0], None
        if named := first.public_ip_address:
            public = self._api.find(
                named.id, lambda: network.public_ip_addresses.get(*group_and_name(named.id))
            )
        return first.private_ip_address or "", (public and public.ip_address) or ""
