"""Capacity reservations, and the contract that a spec declares where Azure has none to list.

Azure changes the case of ids from one answer to the next, so all are kept in lower case.
"""

import re
import time
from datetime import UTC, datetime

from azure.mgmt.compute.models import CapacityReservation, CapacityReservationGroup, VirtualMachine

from gpupool.domain.errors import InvalidInput, NotFound
from gpupool.domain.instants import to_ms
from gpupool.domain.specs.clouds.azure import Azure
from gpupool.domain.specs.clouds.common import DECLARED, DeclaredCapacity
from gpupool.domain.units import DAY_MS
from gpupool.providers.azure.api import Api, answer_to, group_and_name
from gpupool.providers.azure.place import Place, gpu_type
from gpupool.providers.cloud import Reservation

_GROUP_PATH = "providers/microsoft.compute/capacityreservationgroups/[^/]+"


def group_of(reservation: Reservation) -> str:
    return reservation.id.rsplit("/", 2)[0]


def region_and_zones(reservation: Reservation) -> tuple[str, list[str] | None]:
    region, _, zone = reservation.region.partition("-")
    return region, [zone] if zone else None


class Reservations:
    def __init__(self, api: Api, settings: Azure, place: Place) -> None:
        self._api, self._settings, self._place = api, settings, place
        self._client = api.compute.capacity_reservations

    def all(self) -> list[Reservation]:
        client = self._api.compute.capacity_reservation_groups
        groups = answer_to("list reservation groups", lambda: list(client.list_by_subscription()))
        found = [
            self._read(group, str(one.id).lower())
            for group in groups
            for one in self._in_group(str(group.id))
            if self._place.gpus(str(one.sku.name), one.location.lower())
        ]
        declared = [self._declared(self._settings.declared)] if self._settings.declared else []
        return [one for one in found if one and not _has_ended(one.end_ms)] + declared

    def one(self, id: str) -> Reservation:
        if id == DECLARED and self._settings.declared:
            return self._declared(self._settings.declared)
        subscription = self._settings.subscription.lower()
        form = f"/subscriptions/{subscription}/resourcegroups/[^/]+/{_GROUP_PATH}/capacityreservations/[^/]+"
        if re.fullmatch(form, id.lower()):
            client = self._api.compute.capacity_reservation_groups
            group = self._api.find(id, lambda: client.get(*group_and_name(id)))
            if group is not None and (found := self._read(group, id.lower())):
                return found
        raise NotFound(
            f"The subscription has no reservation of GPUs '{id}'. Give the whole id, which ends in "
            f"/capacityReservations/NAME, or write `{DECLARED}` and fill in `azure.declared`"
        )

    def used_by(self, machines: list[VirtualMachine]) -> list[str | None]:
        """A machine names only the group, which has one reservation for each size and zone."""
        groups = {group for one in machines if (group := _group_named_by(one))}
        ids = {
            (group, str(one.sku.name).lower(), *(one.zones or ())): str(one.id).lower()
            for group in groups
            for one in self._in_group(group)
        }
        return [
            DECLARED
            if self._is_declared(one)
            else ids.get((_group_named_by(one), _shape(one), *(one.zones or ())))
            for one in machines
        ]

    def overfills(self, made: VirtualMachine, contract: Reservation) -> bool:
        """Another cluster may have counted at the same time. The older machines stay."""

        def age(one: VirtualMachine) -> tuple[int, str]:
            return to_ms(one.time_created) if one.time_created else 0, str(one.id).lower()

        others = [one for one in self._declared_machines() if str(one.id).lower() != str(made.id).lower()]
        return sum(age(one) < age(made) for one in others) >= contract.nodes

    def _declared_machines(self) -> list[VirtualMachine]:
        everyone = answer_to("list machines", lambda: list(self._api.compute.virtual_machines.list_all()))
        return list(filter(self._is_declared, everyone))

    def _in_group(self, id: str) -> list[CapacityReservation]:
        listed = self._client.list_by_capacity_reservation_group
        return self._api.find(id, lambda: list(listed(*group_and_name(id)))) or []

    def _read(self, group: CapacityReservationGroup, id: str) -> Reservation | None:
        names = (*group_and_name(id), id.rpartition("/")[2])
        found = self._api.find(id, lambda: self._client.get(*names, expand="instanceView"))
        if found is None:
            return None
        shape, region, nodes = str(found.sku.name), found.location.lower(), found.sku.capacity or 0
        if not (gpus := self._place.gpus(shape, region)):
            return None
        use = found.instance_view.utilization_info if found.instance_view else None
        schedule = found.schedule_profile
        start_ms, end_ms = (_day_ms(schedule.start), _day_ms(schedule.end)) if schedule else (None, None)
        return Reservation(
            id=id,
            region="-".join([region, *(found.zones or ())]),
            shape=shape,
            gpu_type=gpu_type(shape),
            node_gpus=gpus,
            nodes=nodes,
            free_nodes=None if use is None else max(0, nodes - len(use.virtual_machines_allocated or ())),
            start_ms=start_ms,
            end_ms=end_ms,
            ends_machines_ms=end_ms,
            hindrance=self._hindrance(group, start_ms, end_ms),
        )

    def _hindrance(self, group: CapacityReservationGroup, start_ms: int | None, end_ms: int | None) -> str:
        if group.reservation_type != "Block":
            return (
                "it is no Block reservation, so Azure would bill what does not fit as on-demand. "
                f"Write `reservation: {DECLARED}` and fill in `azure.declared`"
            )
        if group.location.lower() != self._place.region:
            return f"it is in {group.location}, and `azure.subnet` is in {self._place.region}"
        if start_ms and start_ms > time.time() * 1000:
            return f"it starts on {datetime.fromtimestamp(start_ms / 1000, UTC):%Y-%m-%d}"
        return "it has ended" if _has_ended(end_ms) else ""

    def _declared(self, declared: DeclaredCapacity) -> Reservation:
        if not (gpus := self._place.require_shape(declared.shape, "declared", "shape")):
            raise InvalidInput(
                f"{declared.shape} has no GPUs. Name the contract's size", ("azure", "declared")
            )
        region, zone = self._place.region, self._settings.zone
        return Reservation(
            id=DECLARED,
            region=f"{region}-{zone}" if zone else region,
            shape=declared.shape,
            gpu_type=gpu_type(declared.shape),
            node_gpus=gpus,
            nodes=declared.nodes,
            # A deallocated one counts, since nothing would hold its start back.
            free_nodes=max(0, declared.nodes - len(self._declared_machines())),
            is_declared=True,
        )

    def _is_declared(self, machine: VirtualMachine) -> bool:
        declared, profile = self._settings.declared, machine.capacity_reservation
        return (
            declared is not None
            and (_shape(machine), machine.location.lower()) == (declared.shape.lower(), self._place.region)
            and not _group_named_by(machine)
            and not (profile and profile.disable_capacity_reservation_assignment)
        )


def _shape(machine: VirtualMachine) -> str:
    return str(machine["properties"].get("hardwareProfile", {}).get("vmSize", "")).lower()


def _group_named_by(machine: VirtualMachine) -> str:
    profile = machine.capacity_reservation
    group = profile.capacity_reservation_group if profile else None
    return str(group.id).lower() if group else ""


def _day_ms(text: str | None) -> int | None:
    if not text:
        return None
    instant = datetime.fromisoformat(text)
    return to_ms(instant.replace(tzinfo=instant.tzinfo or UTC))


def _has_ended(end_ms: int | None) -> bool:
    """Azure gives the day, and not the hour."""
    return end_ms is not None and end_ms + DAY_MS < time.time() * 1000
