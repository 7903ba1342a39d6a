"""The machines that the operator logs in to, each with its place in the cluster."""

import asyncio
import ipaddress
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from gpupool.cluster.builder.inspecting import Inspection, hindrances, inspect
from gpupool.cluster.builder.shell import Shell, Shells
from gpupool.cluster.wishes import Seat
from gpupool.domain.errors import InvalidInput, PoolError
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.specs.cluster_parts import NODE_NAME
from gpupool.providers.cloud import Machine

_MOST_NAMED = 20


@dataclass
class Visit:
    seat: Seat
    host: str
    shell: Shell | None = None
    inspection: Inspection | None = None
    troubles: list[str] = field(default_factory=list)


def listed_visits(spec: ClusterSpec) -> list[Visit]:
    """The head first. A controller that is also listed under `nodes` is both."""
    nodes = {host.address: host for host in spec.hosts}
    controllers = {"head": spec.head, "backup": spec.onprem and spec.onprem.backup}
    parts = [(role, host) for role, host in controllers.items() if host]
    parts += [
        ("worker", host) for host in spec.hosts if host.address not in [one.address for _, one in parts[:2]]
    ]
    visits = []
    for role, own in parts:
        host = own.model_copy(update=nodes.get(own.address, own).model_dump(exclude_none=True))
        seat = Seat(
            name=host.name or "",
            role=role,  # type: ignore[arg-type]
            has_gpus=host.address in nodes,
            listed_as=host.address,
            address=host.cluster_address or "",
            switches=tuple(host.switch.split("/")) if host.switch else (),
        )
        visits.append(Visit(seat, host.address))
    return visits


def adopted_visit(listed_as: str, machine: Machine) -> Visit:
    seat = Seat(
        name="", origin="adopted", listed_as=listed_as, address=machine.address, switches=machine.switches
    )
    return Visit(replace(seat, machine_id=machine.id), machine.public_address or machine.address)


async def pay_visits(
    shells: Shells, spec: ClusterSpec, visits: Sequence[Visit], users: Sequence[str]
) -> None:
    async def pay(visit: Visit) -> None:
        try:
            visit.shell = await shells.to(visit.host, spec.ssh)
            visit.inspection = await inspect(visit.shell, spec, users)
        except InvalidInput:
            raise
        except PoolError as error:
            visit.shell, visit.seat = None, replace(visit.seat, is_reached=False)
            visit.troubles.append(error.message)
            return
        seat, found = visit.seat, visit.inspection.found
        visit.seat = replace(
            seat,
            name=seat.name or found["hostname"],
            hostname=found["hostname"],
            address=seat.address or visit.inspection.address,
            secret_digest=found.get("digest", ""),
        )

    await asyncio.gather(*map(pay, visits))


def check(
    spec: ClusterSpec, visits: Sequence[Visit], head: Inspection | None, members: Collection[str]
) -> list[str]:
    """Raises all that is wrong at once. Returns warnings: one of the `members` may be down."""
    troubles: list[str] = []
    warnings: list[str] = []
    for visit in visits:
        if visit.inspection is None:
            (warnings if visit.seat.listed_as in members else troubles).extend(visit.troubles)
            continue
        own = [*hindrances(visit.inspection, head, spec, visit.seat.has_gpus), *_faults_of(visit.seat)]
        troubles += [f"{visit.host}: {one}" for one in own]
    troubles += _clashes([one for one in visits if one.inspection], spec)
    if troubles:
        more = [f"and {len(troubles) - _MOST_NAMED} more"] if len(troubles) > _MOST_NAMED else []
        raise InvalidInput("\n  ".join(["nothing was changed, since", *troubles[:_MOST_NAMED], *more]))
    return warnings


def uids_of(visits: Sequence[Visit]) -> dict[str, int]:
    return {user: uid for one in visits if one.inspection for user, uid in one.inspection.uids.items()}


def _faults_of(seat: Seat) -> list[str]:
    faults = []
    if not re.fullmatch(NODE_NAME, seat.hostname) or seat.hostname == "localhost":
        faults.append(f"Slurm does not take the host name {seat.hostname[:80]!r}. Give it another")
    try:
        is_usable = not ipaddress.IPv4Address(seat.address).is_loopback
    except ValueError:
        is_usable = False
    if not is_usable:
        faults.append(f"other machines cannot reach it at {seat.address}. Give an IPv4 `cluster_address`")
    return faults


def _clashes(visits: Sequence[Visit], spec: ClusterSpec) -> list[str]:
    clashes = []
    for key, cure in (("address", "List each machine once"), ("name", "Give one a `name`")):
        owners: dict[str, Visit] = {}
        for visit in visits:
            if (first := owners.setdefault(value := getattr(visit.seat, key), visit)) is not visit:
                clashes.append(f"{first.host} and {visit.host} both have the {key} {value}. {cure}")
    uids = {name: ("the spec", one.uid) for name, one in spec.users.items() if one.uid}
    for visit in visits:
        for user, uid in visit.inspection.uids.items() if visit.inspection else ():
            where, other = uids.setdefault(user, (visit.host, uid))
            if other != uid:
                clashes.append(f"{visit.host}: {user} has uid {uid} here, and {other} by {where}. Change one")
    return clashes
