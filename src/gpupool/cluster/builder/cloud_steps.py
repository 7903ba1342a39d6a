"""What the operator's own credentials do in a cloud: look before anything is made, and launch the head."""

import asyncio
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import asyncssh

from gpupool.cluster import commitments, user_data
from gpupool.cluster.builder.head import Head, patiently
from gpupool.cluster.builder.record import Record
from gpupool.cluster.builder.seating import Visit, adopted_visit
from gpupool.cluster.wishes import Seat
from gpupool.domain.errors import Conflict, Forbidden, InvalidInput, NotFound, PoolError, Unavailable
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.units import count_of
from gpupool.home import write_private
from gpupool.providers.cloud import Cloud, Launch, Machine, NoCapacity, Reservation
from gpupool.providers.deadline import on_its_own_thread

_Result = TypeVar("_Result")

_PATIENCE_S = 120.0
_HOST_KEY = "/etc/ssh/ssh_host_ed25519_key"
_NEXT_KEY = "/etc/ssh/gpupool-next-key"


async def calling(call: Callable[..., _Result], *arguments: object) -> _Result:
    """A driver's call, repeated while its outcome is unknown. Ctrl-C does not wait for it."""
    return await patiently(
        lambda: asyncio.wrap_future(on_its_own_thread(partial(call, *arguments))), _PATIENCE_S
    )


@dataclass(frozen=True, slots=True)
class Account:
    cloud: Cloud
    reservation: Reservation
    machines: list[Machine]


async def look_at(cloud: Cloud, record: Record) -> Account:
    spec = record.spec
    await calling(cloud.check)
    try:
        reservation = await calling(cloud.reservation, spec.reservation)
    except (NotFound, InvalidInput) as error:
        known = ", ".join(one.id for one in (await calling(cloud.reservations))[:10]) or "none with GPUs"
        raise InvalidInput(
            f"{error.message.rstrip('.')}. The account has: {known}", ("reservation",)
        ) from None
    machines = await calling(cloud.machines)
    if machines and not record.saved.launch_key:
        raise Conflict(
            f"{spec.provider} has a cluster {spec.name} that was not made from here. Copy its folder "
            f"to {record.folder}, choose another name, or remove it with `gpupool cluster delete -f`",
            ("name",),
        )
    return Account(cloud, reservation, machines)


async def adopted_visits(account: Account, spec: ClusterSpec, members: set[str]) -> list[Visit]:
    visits = []
    for position, id in enumerate(spec.adopt):
        machine = await calling(account.cloud.machine, id)
        if why := _why_not_adopted(machine, account.reservation):
            if id not in members:
                raise InvalidInput(f"{id} cannot be adopted: {why}", ("adopt", position))
            visits.append(
                Visit(
                    Seat(name="", origin="adopted", listed_as=id, is_reached=False),
                    "",
                    troubles=[f"{id}: {why}"],
                )
            )
        elif machine:
            visits.append(adopted_visit(id, machine))
    return visits


def _why_not_adopted(machine: Machine | None, reservation: Reservation) -> str:
    if machine is None:
        return "there is no such machine"
    if machine.node:
        return f"it is this cluster's own {machine.node}"
    if machine.reservation != reservation.id:
        return f"it does not run in reservation {reservation.id}"
    return "" if machine.state == "running" else f"it is {machine.state}"


def check_room(account: Account, spec: ClusterSpec, launches: int, may_wait: bool) -> None:
    found = account.reservation
    if spec.size > found.nodes and not (may_wait and found.hindrance):
        cause = f"it needs {count_of(spec.size, 'node')}, spares included, and {found.id} has {found.nodes}"
        raise InvalidInput(f"{cause}{found.hindrance and f': {found.hindrance}'}. Ask for fewer", ("nodes",))
    is_short = found.free_nodes is not None and launches > found.free_nodes
    if launches and not may_wait and (found.hindrance or is_short):
        cause = (
            found.hindrance
            or f"it has room for {found.free_nodes} more, and {count_of(launches, 'node')} must be launched"
        )
        cure = "Free some, list them under `adopt`, or" if is_short else "Choose another, or"
        raise Conflict(
            f"reservation {found.id}: {cause.rstrip('.')}. {cure} add --wait-for-capacity", ("reservation",)
        )


async def founding_changes(account: Account, spec: ClusterSpec) -> list[str]:
    found, shape = account.reservation, spec.cloud and spec.cloud.controller_shape
    changes = [f"make {part}" for part in await calling(account.cloud.shared_parts, found)]
    is_there = any(one.node == head_seat(spec).name for one in account.machines)
    changes += [] if is_there else [f"launch {head_seat(spec).name}, a {shape} that is billed on demand"]
    commitment = commitments.commitment_of(spec.provider, found, spec.commitment)
    if lack := commitments.lack_of(commitment):
        changes.append(f"count the reservation as no commitment, so that its hours have no cost: {lack}")
    else:
        gpus = f"{commitment['gpus']} {found.gpu_type} GPUs"
        changes.append(f"count {gpus} as a commitment, from {commitment['start']} to {commitment['end']}")
    return changes


def head_seat(spec: ClusterSpec, machine: Machine | None = None) -> Seat:
    name = f"{spec.name}-head"
    addresses = {"address": machine.address, "public_address": machine.public_address} if machine else {}
    return Seat(name=name, role="head", has_gpus=False, origin="controller", listed_as=name, **addresses)  # type: ignore[arg-type]


def admin_key(record: Record) -> str:
    if not record.key.exists():
        write_private(record.key, asyncssh.generate_private_key("ssh-ed25519").export_private_key())
    return asyncssh.read_private_key(record.key).export_public_key().decode().strip()


async def launch_head(account: Account, record: Record) -> Machine:
    """Its key is saved first, so that an interrupted launch is found again."""
    saved, name = record.saved, head_seat(record.spec).name
    await calling(account.cloud.prepare, account.reservation)
    if saved.head_id:
        machine = await calling(account.cloud.machine, saved.head_id)
        if machine is None or machine.state == "deleting":
            raise Conflict(
                f"the head {saved.head_id} is gone. Run `gpupool cluster delete --force`, and begin anew"
            )
        return machine
    if not saved.user_data:
        first = asyncssh.generate_private_key("ssh-ed25519")
        pair = first.export_private_key().decode(), first.export_public_key().decode().strip()
        saved.launch_key, saved.host_keys = str(uuid.uuid4()), [pair[1]]
        saved.user_data = user_data.for_head(name, admin_key(record), pair)
        record.save()
    launch = Launch(name, saved.launch_key, saved.user_data, account.reservation, "controller")
    try:
        machine = await calling(account.cloud.launch, launch)
    except PoolError as error:
        if type(error) in (PoolError, NoCapacity):
            saved.user_data = ""
            record.save()
        raise
    saved.head_id, saved.head_address, saved.user_data = (
        machine.id,
        machine.public_address or machine.address,
        "",
    )
    record.save()
    return machine


async def enter_head(head: Head, record: Record) -> None:
    """The host key in its user data is replaced, in steps that each leave a key that this computer knows."""
    saved = record.saved
    if saved.has_own_host_key:
        return
    shell = await patiently(head.shell, record.spec.join_timeout_ms / 1000, passing=(Unavailable, Forbidden))
    make = (
        f"[ -e {_NEXT_KEY}.pub ] || {{ rm -f {_NEXT_KEY}; ssh-keygen -q -t ed25519 -N '' -f {_NEXT_KEY}; }}"
    )
    script = f"cloud-init status --wait >/dev/null 2>&1 || true\n{make}\ncat {_NEXT_KEY}.pub"
    own = (
        (await patiently(partial(shell.run, "making a host key", script), 30, passing=(Forbidden,)))
        .decode()
        .strip()
    )
    saved.host_keys = [*saved.host_keys[:1], own]
    record.save()
    swap = f"cp -p {_NEXT_KEY} {_HOST_KEY}; cp -p {_NEXT_KEY}.pub {_HOST_KEY}.pub"
    await shell.run("replacing its host key", f"{swap}; systemctl try-reload-or-restart ssh")
    saved.host_keys, saved.has_own_host_key = [own], True
    record.save()
