"""Reads, stops, starts and deletes a project's virtual machines."""

import contextlib

from nebius.api.nebius.common.v1 import GetByNameRequest
from nebius.api.nebius.compute import v1 as compute

from gpupool.domain.errors import NotFound, PoolError
from gpupool.providers.cloud import Machine, MachineState, owner_of
from gpupool.providers.nebius.api import Api

_STATES: dict[str, MachineState] = {
    "RUNNING": "running",
    "UPDATING": "running",
    "STOPPING": "stopping",
    "STOPPED": "stopped",
    "ERROR": "stopped",
    "DELETING": "deleting",
}


def state_of(instance: compute.Instance) -> MachineState:
    return _STATES.get(instance.status.state.name, "starting")


def as_machine(cluster: str, instance: compute.Instance) -> Machine:
    status = instance.status
    node, launch_key = owner_of(cluster, instance.metadata.labels)
    interface = next(iter(status.network_interfaces), None) or compute.NetworkInterfaceStatus()
    return Machine(
        id=instance.metadata.id,
        state=state_of(instance),
        node=node,
        launch_key=launch_key,
        # They are written as 10.0.0.2/32.
        address=interface.ip_address.address.partition("/")[0],
        public_address=interface.public_ip_address.address.partition("/")[0],
        reservation=status.reservation_id or None,
        switches=tuple(status.infiniband_topology_path.path) if status.infiniband_topology_path else (),
    )


class Instances:
    def __init__(self, api: Api, project: str) -> None:
        self._api, self._client, self._project = api, api.instances, project

    def all(self) -> list[compute.Instance]:
        return self._api.every("machines", self._client.list, compute.ListInstancesRequest, self._project)

    def find(self, id: str) -> compute.Instance | None:
        return self._api.find(id, self._client.get, compute.GetInstanceRequest(id=id))

    def named(self, name: str) -> compute.Instance | None:
        request = GetByNameRequest(parent_id=self._project, name=name)
        return self._api.find(name, self._client.get_by_name, request)

    def existing(self, id: str) -> compute.Instance:
        if (found := self.find(id)) is None:
            raise PoolError(f"Nebius no longer has the machine {id}")
        return found

    def settled(self, id: str, *passing: MachineState) -> compute.Instance:
        """Once it is in none of these states."""

        def look() -> compute.Instance | None:
            found = self.existing(id)
            return None if state_of(found) in passing else found

        return self._api.patience.until(f"The change to {id}", look)

    def stop(self, id: str) -> None:
        if state_of(self.settled(id, "stopping")) != "stopped":
            self._api.do(f"stop {id}", self._client.stop, compute.StopInstanceRequest(id=id))

    def start(self, id: str) -> None:
        if state_of(self.settled(id, "starting", "stopping")) != "running":
            self._api.do(f"start {id}", self._client.start, compute.StartInstanceRequest(id=id))

    def delete(self, instance: compute.Instance) -> None:
        id = instance.metadata.id
        if state_of(instance) == "deleting":
            self._api.patience.until(f"The deletion of {id}", lambda: self.find(id) is None or None)
            return
        with contextlib.suppress(NotFound):
            self._api.do(f"delete {id}", self._client.delete, compute.DeleteInstanceRequest(id=id))
