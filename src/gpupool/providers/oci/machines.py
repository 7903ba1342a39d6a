"""Makes machines of instances, whose addresses and hosts are objects of their own."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from gpupool.providers.cloud import Machine, MachineState, owner_of
from gpupool.providers.oci.api import Api, every, find
from gpupool.providers.oci.instances import hosts
from gpupool.providers.oci.reservations import reservation_of
from gpupool.providers.oci.shapes import gpus_of

_STATES: dict[str, MachineState] = {
    "RUNNING": "running",
    "CREATING_IMAGE": "running",
    "STOPPING": "stopping",
    "STOPPED": "stopped",
    "TERMINATING": "deleting",
}
_FEW = 2


class Describer:
    """It remembers a GPU node's addresses and host, which last as long as the node."""

    def __init__(self, api: Api, cluster: str) -> None:
        self._api, self._cluster = api, cluster
        self._addresses: dict[str, tuple[str, str]] = {}
        self._hosts: dict[str, Any] = {}

    def machines(self, instances: list[Any]) -> list[Machine]:
        placed = [one for one in instances if one.lifecycle_state not in ("PROVISIONING", "TERMINATING")]
        nodes = {one.id for one in placed if gpus_of(one.shape)[1]}
        if any(id not in self._hosts for id in nodes):
            self._hosts.update({one.instance_id: one for one in hosts(self._api) if one.instance_id})
        unknown = [one for one in placed if one.id in nodes and one.id not in self._addresses]
        if len(unknown) > _FEW:
            self._addresses.update(self._subnet_addresses({one.id for one in unknown}))
        # A controller's public address can be exchanged, so it is read each time.
        read = {one.id: self._addresses.get(one.id) or self._own_addresses(one) for one in placed}
        self._addresses.update({id: read[id] for id in nodes if read[id][0]})
        return [self._machine(one, *read.get(one.id, ("", ""))) for one in instances]

    def _machine(self, instance: Any, address: str, public_address: str) -> Machine:
        node, key = owner_of(self._cluster, instance.freeform_tags or {})
        state = _STATES.get(instance.lifecycle_state, "starting")
        reservation = reservation_of(self._api.settings, instance)
        machine = Machine(instance.id, state, node, key, address, public_address, reservation)
        if (host := self._hosts.get(instance.id)) is None:
            return machine
        switches = filter(None, (host.hpc_island_id, host.network_block_id, host.local_block_id))
        return replace(machine, host=host.id, switches=tuple(switches))

    def _attached(self, compartment: str, **filters: str) -> list[Any]:
        found = every("list VNICs", self._api.compute.list_vnic_attachments, compartment, **filters)
        return [one for one in found if one.lifecycle_state == "ATTACHED"]

    def _own_addresses(self, instance: Any) -> tuple[str, str]:
        for attachment in self._attached(instance.compartment_id, instance_id=instance.id):
            vnic = find("show a VNIC", self._api.clients.network.get_vnic, attachment.vnic_id)
            if vnic and vnic.is_primary:
                return vnic.private_ip or "", vnic.public_ip or ""
        return "", ""

    def _subnet_addresses(self, ids: set[str]) -> dict[str, tuple[str, str]]:
        """Two lists instead of two requests for each node. They do not say which of two VNICs is primary."""
        settings, vnics = self._api.settings, defaultdict(list)
        for attachment in self._attached(settings.compartment):
            vnics[attachment.instance_id].append(attachment.vnic_id)
        listed = every(
            "list addresses", self._api.clients.network.list_private_ips, subnet_id=settings.subnet
        )
        address_of = {one.vnic_id: one.ip_address for one in listed if one.is_primary}
        sole = {id: vnics[id][0] for id in ids if len(vnics[id]) == 1}
        return {id: (address_of[vnic], "") for id, vnic in sole.items() if vnic in address_of}
