"""Reservations, with the dates that only their future reservations have."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from google.cloud import compute_v1 as compute

from gpupool.domain.errors import Forbidden, InvalidInput, NotFound, did_you_mean
from gpupool.domain.gpu_models import short_gpu_type
from gpupool.domain.instants import to_datetime, to_ms
from gpupool.providers.cloud import Reservation
from gpupool.providers.gcp.api import Api, every, last_name
from gpupool.providers.gcp.shapes import shape_named

_PROMISED = {"APPROVED", "COMMITTED", "PROCURING", "PROVISIONING", "PENDING_AMENDMENT_APPROVAL"}
_NOT_BY_NAME = "any machine may use it, and none can name it. Make one with --require-specific-reservation"


@dataclass(frozen=True, slots=True)
class Booking:
    summary: Reservation
    details: compute.Reservation


def instant_ms(text: str) -> int | None:
    return to_ms(datetime.fromisoformat(text)) if text else None


def owner(api: Api) -> str:
    return api.settings.reservation_project or api.settings.project


def bookings(api: Api) -> list[Booking]:
    where = api.here | {"project": owner(api)}
    made = every("list reservations", api.clients.reservations.list, **where)
    try:
        futures = every("list future reservations", api.clients.future_reservations.list, **where)
    except Forbidden:
        futures = []  # The user of a shared reservation may see no more than that.
    origins = {last_name(link): one for one in futures for link in one.status.auto_created_reservations}
    promised = {
        one.reservation_name: one
        for one in futures
        if one.reservation_name and one.status.procurement_status in _PROMISED
    }
    by_name = {name: _undelivered(one) for name, one in promised.items()} | {one.name: one for one in made}
    origins |= promised
    found = [
        Booking(_summary(one, origins.get(name, compute.FutureReservation()), api.settings.zone), one)
        for name, one in by_name.items()
    ]
    return [one for one in found if one.summary.node_gpus]


def booking(api: Api, name: str) -> Booking:
    known = {one.summary.id: one for one in bookings(api)}
    if name not in known:
        raise NotFound(
            f"project {owner(api)} has no reservation of GPUs named '{name}' in {api.settings.zone}. "
            f"Check `zone` and `reservation_project`.{did_you_mean(name, known)}"
        )
    if not known[name].details.specific_reservation_required:
        raise InvalidInput(f"reservation '{name}' cannot be used: {_NOT_BY_NAME}")
    return known[name]


def _undelivered(future: compute.FutureReservation) -> compute.Reservation:
    return compute.Reservation(
        name=future.reservation_name,
        status="CREATING",
        deployment_type=future.deployment_type,
        specific_reservation_required=future.specific_reservation_required,
        specific_reservation={"instance_properties": future.specific_sku_properties.instance_properties},
    )


def _summary(details: compute.Reservation, future: compute.FutureReservation, zone: str) -> Reservation:
    counts = details.specific_reservation
    shape_name = last_name(counts.instance_properties.machine_type)
    shape = shape_named(shape_name)
    gpu_type, gpus = shape.gpu_type, shape.gpus
    if not gpus and (cards := counts.instance_properties.guest_accelerators):
        gpu_type, gpus = short_gpu_type(last_name(cards[0].accelerator_type)), cards[0].accelerator_count
    usable = counts.assured_count if "assured_count" in counts else counts.count
    start_ms = instant_ms(future.time_window.start_time)
    end_ms = instant_ms(details.delete_at_time)
    if end_ms is None and not counts.count:
        end_ms = instant_ms(future.time_window.end_time)
    return Reservation(
        id=details.name,
        region=zone,
        shape=shape_name,
        gpu_type=gpu_type,
        node_gpus=gpus,
        nodes=counts.count or future.specific_sku_properties.total_count,
        free_nodes=max(0, usable - counts.in_use_count),
        start_ms=start_ms,
        end_ms=end_ms,
        ends_machines_ms=end_ms if details.deployment_type == "DENSE" else None,
        hindrance=_hindrance(details, start_ms),
    )


def _hindrance(details: compute.Reservation, start_ms: int | None) -> str:
    if not details.specific_reservation_required:
        return _NOT_BY_NAME
    if start_ms is not None and start_ms > time.time() * 1000:
        return f"it starts at {to_datetime(start_ms, UTC):%Y-%m-%d %H:%M} UTC"
    return "" if details.status == "READY" else f"it is {details.status}, not READY"
