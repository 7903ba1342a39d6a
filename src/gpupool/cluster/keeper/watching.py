"""Asks the cloud about the reservation, the machines and their maintenance."""

from collections.abc import Callable
from functools import partial

from gpupool.cluster import commitments
from gpupool.cluster.keeper import launching
from gpupool.cluster.keeper.keeper import MACHINES, MAINTENANCE, RESERVATION, SHARED_PARTS, Keeper
from gpupool.cluster.keeper.membership import dismiss
from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS

_LISTED_WITHIN_MS = 2 * MINUTE_MS
_APPEARS_WITHIN_MS = HOUR_MS
_CLEARED_AHEAD_MS = 30 * MINUTE_MS


def watch(keeper: Keeper) -> None:
    looks: dict[str, tuple[int, Callable[[Keeper], None]]] = {
        RESERVATION: (30 * SECOND_MS, read_reservation),
        MACHINES: (max(30, len(keeper.roster.members) // 10) * SECOND_MS, _read_machines),
        MAINTENANCE: (5 * MINUTE_MS, _read_maintenance),
    }
    for what, (every_ms, look) in looks.items():
        if keeper.is_due(what, every_ms):
            keeper.send(what, partial(look, keeper))
    ends_ms = keeper.reservation and keeper.reservation.ends_machines_ms
    if ends_ms and keeper.clock() >= ends_ms - _CLEARED_AHEAD_MS:
        with keeper.changing() as roster:
            for member in (one for one in roster.members.values() if one.origin in ("reserved", "adopted")):
                dismiss(member, "after-checkpoint", "its reservation ends")


def read_reservation(keeper: Keeper) -> None:
    spec, earlier = keeper.spec, keeper.reservation
    found = keeper.cloud.reservation(spec.reservation or "")
    if earlier is None or earlier.id != found.id or SHARED_PARTS in keeper.problems:
        with keeper.noting(SHARED_PARTS):
            keeper.cloud.prepare(found)
    commitment = commitments.commitment_of(spec.provider, found, spec.commitment)
    with keeper.changing() as roster:
        if keeper.spec.reservation != spec.reservation:
            keeper.since_ms.pop(RESERVATION, None)
            return
        # One that has been replaced or has ended still explains past hours.
        if not commitments.lack_of(commitment):
            roster.commitments[commitments.name_of(spec.provider, found)] = commitment
        has_more_room = earlier is not None and (found.free_nodes or 0) > (earlier.free_nodes or 0)
        for member in roster.members.values():
            member.retry_ms = 0 if has_more_room and member.waiting_since_ms else member.retry_ms
        keeper.reservation = found
    keeper.wake.set()


def _read_machines(keeper: Keeper) -> None:
    asked_ms = keeper.clock()
    machines = keeper.cloud.machines()
    by_id = {one.id: one for one in machines}
    with keeper.changing() as roster:
        for member in (one for one in roster.members.values() if one.is_made and one.role != "head"):
            found = by_id.get(member.machine_id)
            if found and found.state != "deleting":
                launching.take_machine(member, found)
            elif member.stage == "present" and asked_ms - member.since_ms > _LISTED_WITHIN_MS:
                member.stage = "returning"
        listed = {one.launch_key for one in machines}
        roster.abandoned_keys = {
            key: since_ms
            for key, since_ms in roster.abandoned_keys.items()
            if key in listed or asked_ms - since_ms < _APPEARS_WITHIN_MS
        }
        # Without idempotency, one key can bring a second machine.
        chosen = {
            one.launch_key: one.machine_id
            for one in roster.members.values()
            if one.launch_key and one.machine_id
        }
        unwanted = (
            one
            for one in machines
            if one.launch_key in roster.abandoned_keys or chosen.get(one.launch_key, one.id) != one.id
        )
        strays = [one for one in unwanted if one.state != "deleting"]
    for stray in strays:
        keeper.send(f"deleting {stray.id}", partial(keeper.cloud.delete, stray.id), is_of_member=True)


def _read_maintenance(keeper: Keeper) -> None:
    asked = {one.machine_id for one in keeper.members() if one.has_gpus and one.stage == "present"} - {""}
    planned = keeper.cloud.maintenance(sorted(asked)) if asked else []
    soonest = {one.machine: one for one in sorted(planned, key=lambda one: -one.due_ms)}
    with keeper.changing() as roster:
        for member in (
            one for one in roster.members.values() if one.machine_id in asked and one.stage == "present"
        ):
            event = soonest.get(member.machine_id)
            member.maintenance_ms, member.maintenance_why = (event.due_ms, event.why) if event else (None, "")
