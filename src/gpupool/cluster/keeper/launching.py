"""Gets a machine for each member that has none, however long the cloud takes to have room."""

import uuid
from functools import partial

from gpupool.cluster import user_data
from gpupool.cluster.keeper import joining
from gpupool.cluster.keeper.keeper import MACHINES, SHARED_PARTS, Keeper
from gpupool.cluster.keeper.roster import Member, Roster
from gpupool.domain.errors import PoolError
from gpupool.domain.units import MINUTE_MS, SECOND_MS, format_duration
from gpupool.providers.cloud import Launch, Machine, NoCapacity, Reservation

MOST_FAILURES = 3
RETRY_MS = 10 * SECOND_MS
CAPACITY_RETRY_MS = MINUTE_MS


def launch_missing(keeper: Keeper) -> None:
    now_ms, reservation = keeper.clock(), keeper.reservation
    if reservation is None or SHARED_PARTS in keeper.problems:
        return
    for member in keeper.members():
        if member.stage == "launching" and not member.leaving and member.retry_ms <= now_ms:
            keeper.send(member.name, partial(_launch, keeper, member.name, reservation), is_of_member=True)
        elif member.stage == "present" and member.is_made and member.role != "head" and not member.leaving:
            _give_up_if_late(keeper, member)


def begin_anew(roster: Roster, member: Member, now_ms: int) -> None:
    """Whatever its last launch has made is deleted, once a listing shows it."""
    if member.launch_key:
        roster.abandoned_keys[member.launch_key] = now_ms
    roster.forget_machine(member)
    member.launch_key = member.machine_id = member.host = member.maintenance_why = ""
    member.complaint = member.maintenance_ms = None
    member.cleared = member.cleared if member.leaving else None
    member.stage, member.since_ms, member.retry_ms = "launching", now_ms, 0


def take_machine(member: Member, machine: Machine) -> None:
    member.address = machine.address or member.address
    member.public_address, member.host = machine.public_address, machine.host or member.host
    member.switches = machine.switches or member.switches


def await_capacity(keeper: Keeper, member: Member, why: str) -> None:
    member.note, member.retry_ms = why, keeper.clock() + CAPACITY_RETRY_MS
    member.waiting_since_ms = member.waiting_since_ms or keeper.clock()


def _launch(keeper: Keeper, name: str, reservation: Reservation) -> None:
    cloud = keeper.cloud
    with keeper.changing() as roster:
        member = roster.members.get(name)
        if member is None or member.stage != "launching" or member.leaving or roster.is_winding_down:
            return
        if keeper.reservation is None or keeper.reservation.id != reservation.id:
            return
        if not member.launch_key:
            if why := _no_room(member, reservation):
                await_capacity(keeper, member, why)
                return
            joining.invite(keeper, name)
            member.launch_key = str(uuid.uuid4())
        member.token_ends_ms = keeper.clock() + keeper.spec.join_timeout_ms
        invitation, key, ordinal = joining.invitation(keeper, member), member.launch_key, member.ordinal
        kind = member.origin if member.origin in ("on-demand", "controller") else "reserved"
    try:
        commands = cloud.fabric_commands(reservation, ordinal) if kind != "controller" else []
        text = user_data.for_member(
            name, roster.admin_key, invitation, commands, keeper.spec.join_timeout_ms // 1000
        )
        outcome: Machine | PoolError = cloud.launch(Launch(name, key, text, reservation, kind))
    except PoolError as error:
        outcome = error
    with keeper.changing() as roster:
        _take_outcome(keeper, roster, roster.members[name], outcome)


def _no_room(member: Member, reservation: Reservation) -> str:
    if member.origin != "reserved":
        return ""
    return reservation.hindrance or ("the reservation is full" if reservation.free_nodes == 0 else "")


def _take_outcome(keeper: Keeper, roster: Roster, member: Member, outcome: Machine | PoolError) -> None:
    now_ms = keeper.clock()
    if isinstance(outcome, Machine):
        take_machine(member, outcome)
        member.machine_id, member.stage, member.since_ms = outcome.id, "present", now_ms
        member.note, member.waiting_since_ms = "", None
        member.token_ends_ms = now_ms + keeper.spec.join_timeout_ms
    elif isinstance(outcome, NoCapacity):
        # After a lost reply, the machine that fills the reservation may be this very one.
        roster.abandoned_keys[member.launch_key] = now_ms
        member.launch_key = member.token = ""
        await_capacity(keeper, member, outcome.message)
    elif type(outcome) is PoolError:
        _fail(roster, member, outcome.message, now_ms)
    else:
        # Even a refusal may have come after the machine was made, so the key stays.
        member.note, member.retry_ms = outcome.message, now_ms + RETRY_MS
        member.is_refused = outcome.code != "unavailable"
        return
    member.is_refused = False


def _give_up_if_late(keeper: Keeper, member: Member) -> None:
    if member.is_surveyed or keeper.clock() < max(member.token_ends_ms, keeper.began_ms + MINUTE_MS):
        return
    word = keeper.words.get(member.name)
    late = f"it did not join in {format_duration(keeper.spec.join_timeout_ms)}. Check its image and network"
    with keeper.changing() as roster:
        _fail(
            roster,
            roster.members[member.name],
            member.note or (word and word.report.error) or late,
            keeper.clock(),
        )
    keeper.since_ms.pop(MACHINES, None)


def _fail(roster: Roster, member: Member, why: str, now_ms: int) -> None:
    begin_anew(roster, member, now_ms)
    member.failures, member.note, member.retry_ms = member.failures + 1, why, now_ms + RETRY_MS
    member.waiting_since_ms = None
    if member.failures >= MOST_FAILURES:
        member.stage = "failed"
