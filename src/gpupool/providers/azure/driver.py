"""Azure. A machine leaves its host by being deallocated or redeployed, and keeps its disk."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from azure.core.credentials import TokenCredential
from azure.core.polling import LROPoller
from azure.identity import DefaultAzureCredential
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.compute.models import VirtualMachine
from azure.mgmt.network import NetworkManagementClient

from gpupool.domain.errors import Forbidden, PoolError, Unauthenticated
from gpupool.domain.specs.clouds.azure import Azure
from gpupool.providers.azure.api import Api, answer_to, group_and_name
from gpupool.providers.azure.fabric import Fabric
from gpupool.providers.azure.health_report import report_host
from gpupool.providers.azure.inventory import Inventory, state_of, status_of
from gpupool.providers.azure.launch_request import launch_request
from gpupool.providers.azure.launcher import Launcher
from gpupool.providers.azure.leftovers import remove_leftovers
from gpupool.providers.azure.place import Place
from gpupool.providers.azure.reservations import Reservations
from gpupool.providers.cloud import Cloud, Complaint, Launch, Machine, Maintenance, NoCapacity, Reservation
from gpupool.providers.patience import Patience

CLIENT_OPTIONS: dict[str, Any] = {
    "connection_timeout": 10,
    "read_timeout": 60,
    "retry_total": 3,
    "polling_interval": 10,
}
_DEALLOCATED = "the machine is deallocated, to be started on another host"
_GONE = "the machine is gone"


def connect(settings: Azure, cluster: str) -> Cloud:
    credential = _signed_in()
    compute = ComputeManagementClient(credential, settings.subscription, **CLIENT_OPTIONS)
    network = NetworkManagementClient(credential, settings.subscription, **CLIENT_OPTIONS)
    return AzureCloud(settings, cluster, compute, network, Patience(poll_s=10))


def _signed_in() -> TokenCredential:
    try:
        credential = DefaultAzureCredential()
    except ValueError as error:
        raise Unauthenticated(f"Correct the AZURE_ variables that give the credentials: {error}") from error
    answer_to("give a token", lambda: credential.get_token("https://management.azure.com/.default"))
    return credential


class AzureCloud:
    def __init__(
        self,
        settings: Azure,
        cluster: str,
        compute: ComputeManagementClient,
        network: NetworkManagementClient,
        patience: Patience,
    ) -> None:
        self._settings, self._cluster, self._client = settings, cluster, compute.virtual_machines
        self._api = Api(compute, network, patience)
        self._place = Place(self._api, settings)
        self._reservations = Reservations(self._api, settings, self._place)
        self._fabric = Fabric(self._api, settings, cluster, self._place)
        self._inventory = Inventory(self._api, settings, cluster, self._reservations)
        self._launcher = Launcher(self._api, self._reservations, self._inventory)

    def check(self) -> None:
        self._place.check()

    def reservations(self) -> list[Reservation]:
        return self._reservations.all()

    def reservation(self, id: str) -> Reservation:
        return self._reservations.one(id)

    def prepare(self, reservation: Reservation) -> None:
        self._fabric.make(reservation)

    def shared_parts(self, reservation: Reservation) -> list[str]:
        return self._fabric.planned(reservation)

    def fabric_commands(self, reservation: Reservation, ordinal: int) -> list[str]:
        return []

    def launch(self, launch: Launch) -> Machine:
        request = launch_request(self._settings, self._cluster, launch, self._fabric.id(launch.reservation))
        return self._launcher.launch(launch, request)

    def machines(self) -> list[Machine]:
        return self._inventory.machines()

    def machine(self, id: str) -> Machine | None:
        found = self._inventory.find(id)
        return None if found is None else self._inventory.machine(found)

    def reboot(self, id: str) -> None:
        if state_of(self._existing(id).instance_view) != "stopped":
            self._act("restart", id, self._client.begin_restart)
            return
        with contextlib.suppress(NoCapacity):
            self.start(id)

    def withdraw(self, id: str, complaint: Complaint) -> str:
        if (found := self._inventory.find(id)) is None:
            return _GONE
        if _is_off_its_host(found):
            return self._deallocate(found)
        if reason := report_host(self._api, self._settings.subscription, found, complaint):
            return f"the host was not reported ({reason}); {self._redeploy(found)}"
        return f"the host {complaint.guest_host} is reported; {self._deallocate(found)}"

    def start(self, id: str) -> None:
        if state_of(self._existing(id).instance_view) != "running":
            self._act("start", id, self._client.begin_start)

    def maintenance(self, ids: Sequence[str]) -> list[Maintenance]:
        return self._inventory.maintenance(ids)

    def maintain(self, id: str) -> str:
        if (found := self._inventory.find(id)) is None:
            return _GONE
        status = found.instance_view.maintenance_redeploy_status
        if _is_off_its_host(found):
            return self._deallocate(found)
        if status is None or status.last_operation_result_code == "MaintenanceCompleted":
            return "no maintenance is left to do"
        if not status.is_customer_initiated_maintenance_allowed or state_of(found.instance_view) == "stopped":
            return self._redeploy(found)
        try:
            self._act("maintain", id, self._client.begin_perform_maintenance)
        except NoCapacity:
            return self._deallocate(found)
        return "the maintenance is done"

    def delete(self, id: str) -> None:
        if (found := self._inventory.find(id)) is None:
            return
        if not self._inventory.is_ours(found.tags):
            raise Forbidden(f"{id} was not made for the cluster {self._cluster}. Delete it in Azure itself")
        self._launcher.delete(id)

    def clean_up(self) -> list[str]:
        return (
            remove_leftovers(self._api, self._settings.resource_group, self._cluster) + self._fabric.remove()
        )

    def head_environment(self) -> Mapping[str, str]:
        """No secret. They choose among the machine's identities, to which a policy may add one."""
        client_id = self._place.identity_client_id()
        return {"AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential", "AZURE_CLIENT_ID": client_id}

    def _redeploy(self, found: VirtualMachine) -> str:
        """Without a report, only this asks for another host."""
        if state_of(found.instance_view) == "stopped":
            return self._deallocate(found)
        try:
            self._act("redeploy", str(found.id), self._client.begin_redeploy)
        except NoCapacity:
            return self._deallocate(found)
        return "the machine is redeployed on another host"

    def _deallocate(self, found: VirtualMachine) -> str:
        """A machine that is only stopped keeps its host."""
        if status_of(found.instance_view, "PowerState")[0] != "deallocated":
            self._act("deallocate", str(found.id), self._client.begin_deallocate)
        return _DEALLOCATED

    def _act(self, verb: str, id: str, begin: Callable[[str, str], LROPoller[Any]]) -> None:
        self._api.do(f"{verb} {id}", lambda: begin(*group_and_name(id)))

    def _existing(self, id: str) -> VirtualMachine:
        if (found := self._inventory.find(id)) is None:
            raise PoolError(f"Azure no longer has the machine {id}")
        return found


def _is_off_its_host(machine: VirtualMachine) -> bool:
    return status_of(machine.instance_view, "PowerState")[0] in ("deallocating", "deallocated")
