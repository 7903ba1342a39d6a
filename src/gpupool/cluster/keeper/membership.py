"""From what an operator wants to the members that a cluster has. It touches no machine."""

import itertools
from collections.abc import Iterator

from gpupool.cluster.keeper.roster import Member, Roster
from gpupool.cluster.keeper.users import give_uids
from gpupool.cluster.wishes import Origin, Seat, Verdict, Wish
from gpupool.domain.errors import Conflict, InvalidInput, NotFound, did_you_mean
from gpupool.domain.health.rule import Urgency
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.units import count_of

_REMOVED = "it is being removed"
URGENCIES: tuple[Urgency, ...] = "now", "after-checkpoint", "when-idle"
_OF_THE_PLACE = "region", "zone", "project", "subscription", "resource_group", "compartment", "vpc", "subnet"
_OF_MEMBERS = {"nodes", "adopt", "pool", "ssh", "onprem"}


def grant(roster: Roster, wish: Wish, now_ms: int, busy_gpus: dict[str, int], guaranteed: int = 0) -> Verdict:
    spec = ClusterSpec.model_validate(wish.spec)
    changes = list(_take_settings(roster, wish, spec)) if roster.members else []
    is_moving = str(roster.spec.get("reservation")).lower() != str(spec.reservation).lower()
    roster.spec, roster.site_certificate = wish.spec, wish.certificate
    roster.environment = roster.environment if wish.environment is None else wish.environment
    roster.policy = roster.policy if wish.policy is None else wish.policy
    changes += give_uids(roster, wish, spec)
    for member in roster.members.values():
        if member.stage == "failed":
            member.stage, member.failures, member.retry_ms = "launching", 0, 0
            changes.append(f"try again to launch {member.name}")
    seated = [_take_seat(roster, one, now_ms, changes) for one in wish.seats or ()]
    uninvited = {one.listed_as: one.name for one in seated if one}
    before = set(roster.members)
    left_behind = [one for one in roster.members.values() if is_moving and one.origin == "reserved"]
    leaving = list(
        {one.name: one for one in (*_unlisted(roster, wish), *_named(roster, wish), *left_behind)}.values()
    )
    if spec.cloud:
        leaving += _resize(roster, spec, leaving, now_ms, busy_gpus)
    if leaving and not wish.may_remove:
        names = ", ".join(one.name for one in leaving[:10])
        raise Conflict(
            f"the cluster has nodes that the file does not: {names}. `gpupool cluster scale` removes them"
        )
    for member in leaving:
        dismiss(member, wish.when, _REMOVED)
        fate = "delete it" if member.is_made else "take gpupool off it"
        changes.append(f"drain {member.name} ({wish.when}), then {fate}")
    if leaving:
        _check_what_stays(roster, guaranteed)
    new = [one for name, one in roster.members.items() if name not in before]
    changes += _launches(new, spec)
    return Verdict(changes, uninvited, sum(one.has_gpus for one in new), tuple(one.name for one in leaving))


def last_wish(roster: Roster) -> Wish:
    """With a seat for every member."""
    seats = tuple(
        Seat(
            name=one.name,
            role=one.role,
            origin=one.origin,
            listed_as=one.listed_as,
            is_lasting=not (one.is_extra or one.leaving),
        )
        for one in roster.members.values()
    )
    return Wish(spec=roster.spec, certificate=roster.site_certificate, seats=seats)


def dismiss(member: Member, when: Urgency, why: str) -> None:
    member.leaving, member.leaving_why = min(when, member.leaving or when, key=URGENCIES.index), why


def add_node(roster: Roster, cluster: str, origin: Origin, now_ms: int, is_extra: bool = False) -> Member:
    ordinal = next(n for n in itertools.count(1) if f"{cluster}-{n:03d}" not in roster.members)
    member = Member(name=f"{cluster}-{ordinal:03d}", origin=origin, ordinal=ordinal, release=roster.release)
    member.stage, member.since_ms, member.is_extra = "launching", now_ms, is_extra
    roster.members[member.name] = member
    return member


def _take_settings(roster: Roster, wish: Wish, spec: ClusterSpec) -> Iterator[str]:
    before = ClusterSpec.model_validate(roster.spec)
    for key in ("name", "provider", "storage", "has_backup"):
        if getattr(before, key) != getattr(spec, key):
            what = "whether it has a backup controller" if key == "has_backup" else f"its `{key}`"
            raise Conflict(f"a cluster cannot change {what}. Put that back, or delete the cluster first")
    for key in _OF_THE_PLACE:
        if getattr(before.cloud, key, None) != getattr(spec.cloud, key, None):
            raise Conflict(
                f"the cluster would lose sight of its machines. Put `{key}` back", (spec.provider, key)
            )
    old, new = before.document(), spec.document()
    if keys := [key for key in new if old[key] != new[key] and key not in _OF_MEMBERS]:
        yield f"change {', '.join(keys)}"
    if wish.certificate != roster.site_certificate:
        yield "install another certificate"
    if wish.environment not in (None, roster.environment):
        yield "give the head other credentials"
    if wish.policy not in (None, roster.policy):
        yield "apply the pool's policy"


def _take_seat(roster: Roster, seat: Seat, now_ms: int, changes: list[str]) -> Member | None:
    """Returns the member if its machine has yet to join."""
    listed = (one for one in roster.members.values() if one.listed_as == seat.listed_as)
    member = next(listed, None) or roster.members.get(seat.name)
    if member and member.is_controller and seat.is_reached and member.address not in ("", seat.address):
        raise Conflict(
            f"the cluster's {member.role} is at {member.address}, and cannot move to {seat.address}"
        )
    if member is None:
        if seat.role == "head" and roster.members:
            raise Conflict(f"the cluster's head is {roster.head.name}, and cannot be changed")
        member = Member(name=seat.name, role=seat.role, origin=seat.origin, release=roster.release)
        member.has_gpus, roster.members[seat.name] = seat.has_gpus, member
    elif (member.role, member.has_gpus, member.origin) != (seat.role, seat.has_gpus, seat.origin):
        raise Conflict(f"{member.name} cannot take another part in the cluster. Remove it first")
    if member.leaving and (member.leaving_why != _REMOVED or member.retired_ms is not None):
        return None
    if member.leaving:
        member.leaving = None
        changes.append(f"keep {member.name} after all")
    if seat.is_reached and member.address not in ("", seat.address):
        changes.append(f"move {member.name} to the address {seat.address}")
    if seat.is_reached:
        member.address, member.hostname = seat.address, seat.hostname
        member.public_address = seat.public_address
    if member.switches != seat.switches and member.secret_digest and seat.origin == "host":
        changes.append(f"move {member.name} to switch {'/'.join(seat.switches) or 'none'}")
    member.listed_as, member.switches = seat.listed_as, seat.switches
    member.machine_id = seat.machine_id or member.machine_id
    if not seat.is_reached or (seat.secret_digest and seat.secret_digest == member.secret_digest):
        return None
    member.since_ms = now_ms
    part = "a node" if member.role == "worker" else f"the {member.role}{' and a node' * member.has_gpus}"
    verb = "adopt" if seat.origin == "adopted" else "set up"
    changes.append(f"{verb} {member.name} ({seat.listed_as}) as {part}{', anew' * bool(member.hardware)}")
    return member


def _unlisted(roster: Roster, wish: Wish) -> list[Member]:
    if wish.seats is None:
        return []
    listed = {seat.listed_as for seat in wish.seats}
    gone = [one for one in roster.members.values() if not one.is_made and one.listed_as not in listed]
    return [_removable(one) for one in gone if one.leaving is None or _is_sooner(wish, one)]


def _named(roster: Roster, wish: Wish) -> list[Member]:
    for name in wish.remove:
        if name not in roster.members:
            raise NotFound(f"the cluster has no machine '{name[:80]}'.{did_you_mean(name, roster.members)}")
    return [_removable(roster.members[name]) for name in dict.fromkeys(wish.remove)]


def _is_sooner(wish: Wish, member: Member) -> bool:
    return member.leaving is not None and URGENCIES.index(wish.when) < URGENCIES.index(member.leaving)


def _removable(member: Member) -> Member:
    if member.is_controller:
        raise Conflict(f"{member.name} is the cluster's {member.role}, and goes only with `cluster delete`")
    return member


def _resize(
    roster: Roster, spec: ClusterSpec, going: list[Member], now_ms: int, busy_gpus: dict[str, int]
) -> list[Member]:
    """Returns those that are too many."""
    if spec.has_backup and (name := f"{spec.name}-backup") not in roster.members:
        backup = Member(name=name, role="backup", has_gpus=False, origin="controller", release=roster.release)
        backup.stage, backup.since_ms, roster.members[name] = "launching", now_ms, backup
    staying = [
        one for one in roster.members.values() if one.has_gpus and not one.leaving and one not in going
    ]
    lasting, extras = [one for one in staying if not one.is_extra], [one for one in staying if one.is_extra]
    while len(lasting) < spec.size:
        promoted = next((one for one in extras if one.origin == "reserved" and one.is_extra), None)
        lasting.append(promoted or add_node(roster, spec.name, "reserved", now_ms))
        lasting[-1].is_extra = False
    made = [one for one in lasting if one.is_made]
    made.sort(key=lambda one: (one.is_proven, busy_gpus.get(one.name, 0), -one.ordinal))
    if (surplus := len(lasting) - spec.size) > len(made):
        raise InvalidInput("adopted machines leave only by name. Use --remove, or take them out of `adopt`")
    unwanted = [one for one in extras if one.is_extra and not spec.autoscale]
    return made[:surplus] + unwanted


def _launches(new: list[Member], spec: ClusterSpec) -> Iterator[str]:
    for member in (one for one in new if one.is_controller and spec.cloud):
        yield f"launch {member.name}, a {spec.cloud and spec.cloud.controller_shape} that is billed on demand"
    if nodes := [one.name for one in new if one.has_gpus]:
        names = ", ".join(nodes) if len(nodes) < 5 else f"{nodes[0]} to {nodes[-1]}"
        yield f"launch {count_of(len(nodes), 'node')} into reservation {spec.reservation}: {names}"


def _check_what_stays(roster: Roster, guaranteed: int) -> None:
    staying = [one for one in roster.members.values() if one.has_gpus and not one.leaving]
    if not staying:
        raise Conflict("no node would be left. `gpupool cluster delete` removes the whole cluster")
    sizes = {one.name: len(one.hardware.gpu_minors) for one in roster.members.values() if one.hardware}
    if (gpus := sum(sizes.get(one.name, max(sizes.values(), default=0)) for one in staying)) < guaranteed:
        raise Conflict(
            f"guarantees take {guaranteed} GPUs, and only {gpus} would be left. Make them smaller first"
        )
