"""Capacity reservations, and a pool of hosts that the settings declare. Neither has dates."""

import re
from dataclasses import dataclass
from typing import Any

from gpupool.domain.errors import InvalidInput, NotFound
from gpupool.domain.specs.clouds.common import DECLARED, DeclaredCapacity
from gpupool.domain.specs.clouds.oci import Oci, ocid_pattern
from gpupool.providers.cloud import Reservation
from gpupool.providers.oci.api import Api, every, find
from gpupool.providers.oci.instances import hosts, live_instances
from gpupool.providers.oci.shapes import gpus_of

_ENDED = ("DELETING", "DELETED")


@dataclass(frozen=True, slots=True)
class Booking:
    summary: Reservation
    roomiest: Any = None
    """The part with the most room, whose fault domain a launch must match."""
    is_ambiguous: bool = False


def reservation_of(settings: Oci, instance: Any) -> str | None:
    if instance.capacity_reservation_id:
        return str(instance.capacity_reservation_id)
    place = (instance.shape, instance.availability_domain.lower())
    is_declared = settings.declared and place == (settings.declared.shape, _declared_domain(settings))
    return DECLARED if is_declared else None


def declared_instances(api: Api) -> list[Any]:
    """Anyone's in the compartment, oldest first."""
    found = [one for one in live_instances(api) if reservation_of(api.settings, one) == DECLARED]
    return sorted(found, key=lambda one: (one.time_created, one.id))


def all_reservations(api: Api) -> list[Reservation]:
    compartment = api.settings.reservation_compartment or api.settings.compartment
    listed = every("list reservations", api.compute.list_compute_capacity_reservations, compartment)
    # The list does not give their shapes.
    found = [_booking(api, one.id) for one in listed if one.lifecycle_state not in _ENDED]
    declared = [_declared(api, api.settings.declared)] if api.settings.declared else []
    return [one.summary for one in found if one] + declared


def booking(api: Api, id: str) -> Booking:
    if id == DECLARED and api.settings.declared:
        return Booking(_declared(api, api.settings.declared))
    found = _booking(api, id) if re.fullmatch(ocid_pattern("capacityreservation"), id) else None
    if found is None:
        raise NotFound(
            f"no reservation '{id}' of {api.settings.shape or 'GPUs'} can be seen in {api.settings.region}. "
            f"Check its OCID and the policy. For a pool of hosts, set `declared` and name '{DECLARED}'"
        )
    if found.is_ambiguous:
        raise InvalidInput(f"reservation {id} cannot be used: {found.summary.hindrance}", ("oci", "shape"))
    return found


def _booking(api: Api, id: str) -> Booking | None:
    found = find(f"show {id}", api.compute.get_compute_capacity_reservation, id)
    if found is None or found.lifecycle_state in _ENDED:
        return None
    parts = found.instance_reservation_configs or []
    shapes = {one.instance_shape for one in parts if gpus_of(one.instance_shape)[1]}
    if not (shapes := {one for one in shapes if api.settings.shape in (None, one)}):
        return None
    shape, state = min(shapes), found.lifecycle_state
    parts = [one for one in parts if one.instance_shape == shape]
    hindrance = "" if state == "ACTIVE" else f"it is {state}, not ACTIVE"
    if len(shapes) > 1:
        hindrance = f"it holds {' and '.join(sorted(shapes))}. Choose one as `shape`"
    nodes, free = sum(one.reserved_count for one in parts), sum(map(_room, parts))
    summary = Reservation(
        id, found.availability_domain, shape, *gpus_of(shape), nodes, free, hindrance=hindrance
    )
    return Booking(summary, max(parts, key=_room), len(shapes) > 1)


def _room(part: Any) -> int:
    return max(0, int(part.reserved_count - part.used_count))


def _declared_domain(settings: Oci) -> str:
    return (settings.availability_domain or "").lower()


def _declared(api: Api, declared: DeclaredCapacity) -> Reservation:
    shape, domain = declared.shape, api.settings.availability_domain or ""
    gpu_type, gpus = gpus_of(shape)
    if not gpus:
        raise InvalidInput(f"{shape} is not a GPU shape, such as BM.GPU.H100.8", ("oci", "declared", "shape"))
    free = max(0, declared.nodes - len(declared_instances(api)))
    place = (shape, _declared_domain(api.settings))
    if pool := [one for one in hosts(api) if (one.shape, one.availability_domain.lower()) == place]:
        free = min(free, sum((one.lifecycle_state, one.health) == ("AVAILABLE", "HEALTHY") for one in pool))
    return Reservation(DECLARED, domain, shape, gpu_type, gpus, declared.nodes, free, is_declared=True)
