"""Makes a machine once, inside its capacity, or leaves nothing."""

import contextlib
import threading
from typing import Any

from azure.core import MatchConditions
from azure.core.polling import LROPoller
from azure.mgmt.compute.models import VirtualMachine

from gpupool.domain.errors import Conflict, InvalidInput, NotFound, PoolError, Unavailable
from gpupool.providers.azure.api import Api, answer_to, group_and_name
from gpupool.providers.azure.errors import failure
from gpupool.providers.azure.inventory import Inventory, status_of
from gpupool.providers.azure.reservations import Reservations
from gpupool.providers.cloud import Launch, Machine, NoCapacity
from gpupool.providers.machine_names import machine_name

_COUNTING = threading.Lock()
"""For the whole process, since a new driver takes over while the last one's launches are out."""


class Launcher:
    def __init__(self, api: Api, reservations: Reservations, inventory: Inventory) -> None:
        self._api, self._reservations, self._inventory = api, reservations, inventory
        self._client = api.compute.virtual_machines

    def launch(self, launch: Launch, request: VirtualMachine) -> Machine:
        name = machine_name(launch)
        id = self._inventory.id_of(name)
        poller = None if self._inventory.find(id) else self._begin(launch, id, request)
        try:
            if poller:
                self._api.finish(f"launch {name}", poller)
        except Unavailable:
            raise
        except PoolError:
            # A machine that failed stays, and its disk bills.
            self.delete(id)
            raise
        made = self._api.patience.until(f"The launch of {name}", lambda: self._provisioned(id))
        machine = self._inventory.machine(made)
        if error := _fault(launch, made, machine) or self._excess(launch, made):
            self.delete(id)
            raise error
        return machine

    def _begin(self, launch: Launch, id: str, request: VirtualMachine) -> LROPoller[Any] | None:
        # Nothing but this count keeps to a declared contract, so no other launch may come between.
        with _COUNTING if launch.reservation.is_declared else contextlib.nullcontext():
            if launch.kind == "reserved":
                now = self._reservations.one(launch.reservation.id)
                if now.hindrance or now.free_nodes == 0:
                    raise NoCapacity(
                        f"Nothing can be launched into {now.id}: {now.hindrance or 'it is full'}"
                    )
            try:
                return answer_to(
                    f"launch {machine_name(launch)}",
                    lambda: self._client.begin_create_or_update(
                        *group_and_name(id), request, match_condition=MatchConditions.IfMissing
                    ),
                )
            except NoCapacity:
                raise
            except Conflict:
                return None  # The SDK has repeated a request that got through.
            except NotFound as error:
                raise InvalidInput(f"{error.message} in the `azure` section") from error

    def _excess(self, launch: Launch, made: VirtualMachine) -> NoCapacity | None:
        contract = launch.reservation
        if (
            launch.kind == "reserved"
            and contract.is_declared
            and self._reservations.overfills(made, contract)
        ):
            return NoCapacity(f"{made.name} was beyond the {contract.nodes} declared, so it is deleted again")
        return None

    def _provisioned(self, id: str) -> VirtualMachine | None:
        if (found := self._inventory.find(id)) is None:
            raise PoolError(f"{id} was deleted as it was being made")
        return found if found.provisioning_state in ("Succeeded", "Failed") else None

    def delete(self, id: str) -> None:
        with contextlib.suppress(NotFound):
            self._api.do(f"delete {id}", lambda: self._client.begin_delete(*group_and_name(id)))


def _fault(launch: Launch, made: VirtualMachine, machine: Machine) -> PoolError | None:
    if made.provisioning_state == "Failed":
        code, message = status_of(made.instance_view, "ProvisioningState")
        return failure(f"launch {made.name}", code.rpartition("/")[2], message)
    if launch.kind != "reserved":
        return None
    taken = made.instance_view.capacity_reservation_type if made.instance_view else None
    is_strict = launch.reservation.is_declared or taken in ("Block", None)
    if is_strict and machine.reservation == launch.reservation.id:
        return None
    return PoolError(f"Azure put {made.name} outside {launch.reservation.id}, so it is deleted again")
