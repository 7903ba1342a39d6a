"""Reboots and replaces machines for the pool's repairs, and clears them ahead of maintenance."""

import uuid
from datetime import UTC
from functools import partial

from gpupool.cluster.keeper import launching
from gpupool.cluster.keeper.groundwork import is_replaceable
from gpupool.cluster.keeper.keeper import RESERVATION, Keeper
from gpupool.cluster.keeper.membership import URGENCIES
from gpupool.cluster.keeper.roster import Member
from gpupool.domain.errors import Conflict, PoolError, Unavailable
from gpupool.domain.health.rule import Urgency
from gpupool.domain.instants import to_datetime
from gpupool.domain.printable import printable
from gpupool.domain.units import HOUR_MS, SECOND_MS
from gpupool.providers.cloud import Complaint, NoCapacity
from gpupool.providers.protocol import Request

_LOOK_AGAIN_MS = 30 * SECOND_MS
_HURRIES_MS = HOUR_MS
_CLEARED_AT_ONCE_PERCENT = 10


def apply(keeper: Keeper, request: Request) -> str:
    member = next((one for one in keeper.members() if one.name == request.node), None)
    if member is None or member.leaving:
        raise Conflict(f"{request.node} is leaving the cluster")
    if member.stage == "failed":
        keeper.amend(member.name, stage="launching", failures=0)
    if member.stage != "present":
        return "another machine, or another host for it, is on its way already"
    return (
        _reboot(keeper, member, request) if request.remedy == "reboot" else _replace(keeper, member, request)
    )


def _reboot(keeper: Keeper, member: Member, request: Request) -> str:
    if not member.machine_id:
        if not keeper.is_heard(member.name):
            raise Conflict("it does not answer, and the pool's policy names no BMC for it under `provider`")
        keeper.amend(member.name, reboot=request.key)
        return "told the machine to reboot"
    machine = keeper.cloud.machine(member.machine_id)
    if machine is not None and machine.state == "running":
        keeper.cloud.reboot(machine.id)
    keeper.amend(member.name, stage="returning", retry_ms=0)
    return (
        f"rebooted {member.machine_id}"
        if machine and machine.state == "running"
        else "the machine was not running"
    )


def _replace(keeper: Keeper, member: Member, request: Request) -> str:
    if not is_replaceable(member):
        raise Conflict(f"gpupool did not make {member.name}, and so does not replace it")
    if request.key == member.request_key:
        return "its replacement has come"
    key = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{keeper.roster.id}/{request.key}"))
    guest_host = member.hardware.guest_host if member.hardware else ""
    # A sound host must not be reported as faulty.
    is_planned = member.maintenance_ms is not None and not request.rule
    complaint = (
        None if is_planned else Complaint(key, request.rule, request.why, request.hardware, guest_host)
    )
    keeper.amend(member.name, stage="withdrawing", complaint=complaint, request_key=request.key, retry_ms=0)
    keeper.amend(member.name, since_ms=keeper.clock(), faulty_host="" if is_planned else member.host)
    return (
        f"began the maintenance of {member.machine_id}"
        if is_planned
        else f"began to move off the host of {member.machine_id}"
    )


def follow(keeper: Keeper) -> None:
    for member in keeper.members():
        if (
            member.stage in ("withdrawing", "returning")
            and not member.leaving
            and member.retry_ms <= keeper.clock()
        ):
            keeper.send(member.name, partial(_move_on, keeper, member.name), is_of_member=True)


def _move_on(keeper: Keeper, name: str) -> None:
    member, cloud = next(one for one in keeper.members() if one.name == name), keeper.cloud
    try:
        if member.stage == "withdrawing":
            id = member.machine_id
            done = cloud.withdraw(id, member.complaint) if member.complaint else cloud.maintain(id)
            keeper.amend(
                name, stage="returning", note=done, complaint=None, maintenance_ms=None, cleared=None
            )
        if member.stage in ("withdrawing", "returning"):
            _bring_back(keeper, name, member.machine_id)
    except NoCapacity as error:
        with keeper.changing() as roster:
            launching.await_capacity(keeper, roster.members[name], error.message)
    except PoolError as error:
        pause_ms = launching.RETRY_MS if isinstance(error, Unavailable) else launching.CAPACITY_RETRY_MS
        keeper.amend(name, note=error.message, retry_ms=keeper.clock() + pause_ms)
        keeper.amend(name, is_refused=not isinstance(error, Unavailable))


def _bring_back(keeper: Keeper, name: str, id: str) -> None:
    if (machine := keeper.cloud.machine(id)) and machine.state == "stopped":
        keeper.cloud.start(id)
        machine = keeper.cloud.machine(id)
    with keeper.changing() as roster:
        member = roster.members[name]
        member.is_refused = False
        if machine and machine.state == "running":
            launching.take_machine(member, machine)
            member.stage, member.since_ms, member.note, member.waiting_since_ms = (
                "present",
                keeper.clock(),
                "",
                None,
            )
        elif machine and machine.state != "deleting":
            member.note, member.retry_ms = f"the cloud says: {machine.state}", keeper.clock() + _LOOK_AGAIN_MS
        elif member.is_made:
            launching.begin_anew(roster, member, keeper.clock())
            keeper.since_ms.pop(RESERVATION, None)
        else:
            member.stage, member.note = (
                "present",
                f"{id} is gone. Take it out of `adopt`, and scale the cluster",
            )


def clear_for_maintenance(keeper: Keeper) -> None:
    """The pool drains a node, and asks for its replacement. Until the last hour, only a few go at a time."""
    members, now_ms = [one for one in keeper.members() if one.has_gpus and not one.leaving], keeper.clock()
    room = max(1, len(members) * _CLEARED_AT_ONCE_PERCENT // 100)
    room -= sum(bool(one.cleared) or one.stage != "present" or not one.is_proven for one in members)
    for member in sorted(members, key=lambda one: one.maintenance_ms or 0):
        if member.stage != "present" or member.name not in (keeper.nodes or {}):
            continue
        if member.maintenance_ms is None:
            if member.cleared:
                keeper.pool.resume_node(member.name)
                keeper.pool.test_node(member.name)
                keeper.amend(member.name, cleared=None)
            continue
        left_ms = member.maintenance_ms - now_ms
        when: Urgency = "after-checkpoint" if left_ms <= _HURRIES_MS else "when-idle"
        is_early = when == "when-idle" and (room <= 0 or left_ms > keeper.spec.maintenance_lead_ms)
        if is_early or (member.cleared and URGENCIES.index(member.cleared) <= URGENCIES.index(when)):
            continue
        due = to_datetime(member.maintenance_ms, UTC).isoformat(timespec="minutes")
        why = printable(f"the cloud plans maintenance from {due}: {member.maintenance_why}")[:200]
        clear = keeper.pool.replace_node if is_replaceable(member) else keeper.pool.drain_node
        room -= member.cleared is None
        clear(member.name, when=when, reason=why)
        keeper.amend(member.name, cleared=when)
