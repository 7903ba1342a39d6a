"""How the cluster and each of its machines are doing."""

from datetime import UTC
from typing import NamedTuple

from gpupool.cluster import commitments, places
from gpupool.cluster.keeper import groundwork
from gpupool.cluster.keeper.keeper import RESERVATION, SHARED_PARTS, Keeper
from gpupool.cluster.keeper.manifests import Manifests
from gpupool.cluster.keeper.roster import Member
from gpupool.cluster.keeper.scaling import month_of
from gpupool.domain.instants import to_datetime
from gpupool.domain.printable import printable
from gpupool.domain.units import MINUTE_MS, SECOND_MS
from gpupool.domain.views.clusters import ClusterStatus, MachineInfo, UpgradeInfo
from gpupool.policy import node_scaling

_MOVED_WITHIN_MS = 30 * MINUTE_MS
"""A cloud may take days, and no command waits for that."""
_NOTICED_WITHIN_MS = 45 * SECOND_MS


class _Standing(NamedTuple):
    state: str
    reason: str = ""
    is_under_way: bool = True


def status(keeper: Keeper, manifests: Manifests) -> ClusterStatus:
    with keeper.lock:
        roster, spec = keeper.roster, keeper.spec
        members = sorted(
            roster.members.values(), key=lambda one: (one.role != "head", one.role, len(one.name), one.name)
        )
        standings = [_standing(keeper, manifests, one) for one in members]
        upgrade, rent = roster.upgrade, spec.autoscale and spec.autoscale.on_demand
        is_policy_due = roster.policy not in (None, roster.applied_policy) and (
            "the policy" not in keeper.problems
            or keeper.since_ms.get("policy", 0) <= keeper.since_ms.get("change", 0)
        )
        is_moving = any(one.is_under_way for one in standings) or (
            upgrade is not None and upgrade.stage != "done"
        )
        spent_ms = roster.spent.get(month_of(keeper.clock()), 0)
        return ClusterStatus(
            name=spec.name,
            provider=spec.provider,
            version=str(roster.release),
            previous_version=str(roster.previous) if roster.previous else None,
            url=groundwork.url(roster, spec, places.PUBLIC_API_PORT),
            gateway_url=groundwork.url(roster, spec, places.PUBLIC_GATEWAY_PORT),
            is_settled=not (is_moving or (is_policy_due and keeper.nodes is not None) or keeper.is_outdated),
            machines=[_info(manifests, *pair) for pair in zip(members, standings, strict=True)],
            upgrade=_upgrade_info(keeper),
            on_demand_spent=float(node_scaling.cost(rent, spent_ms)) if rent else None,
            warnings=[printable(one) for one in _warnings(keeper, members)],
        )


def _upgrade_info(keeper: Keeper) -> UpgradeInfo | None:
    if (upgrade := keeper.roster.upgrade) is None:
        return None
    stage = "keeper" if keeper.is_outdated else upgrade.stage
    return UpgradeInfo(to=str(upgrade.target), stage=stage, backup=upgrade.backup, failure=upgrade.failure)


def _info(manifests: Manifests, member: Member, standing: _Standing) -> MachineInfo:
    hardware = member.hardware if member.is_surveyed and member.has_gpus else None
    return MachineInfo(
        name=member.name,
        role=member.role,
        origin=member.origin,
        state=standing.state,
        reason=printable(standing.reason),
        is_proven=member.is_proven if member.has_gpus else member.is_surveyed,
        since=to_datetime(member.waiting_since_ms or member.since_ms, UTC),
        address=member.address if member.stage != "launching" else "",
        machine_id=member.machine_id,
        gpus=len(hardware.gpu_minors) if hardware else None,
        gpu_type=hardware.gpu_type if hardware else None,
        version=str(member.release) if manifests.is_applied(member.name) else None,
    )


def _standing(keeper: Keeper, manifests: Manifests, member: Member) -> _Standing:
    if member.leaving:
        return _Standing("draining" if member.retired_ms is None else "removing", member.leaving_why)
    if member.waiting_since_ms is not None:
        return _Standing("waiting-for-capacity", member.note, False)
    if member.stage == "failed":
        return _Standing("failed", f"{member.note.rstrip('.')}. `gpupool cluster create` tries again", False)
    if member.stage == "launching":
        # The head's own credentials may be what is wrong.
        blocked = [why for what, why in list(keeper.refusals.items()) if what in (RESERVATION, SHARED_PARTS)]
        if member.is_refused or blocked:
            return _Standing("failed", next(iter(blocked), member.note), False)
        return _Standing("launching", member.note)
    if member.stage != "present":
        is_prompt = keeper.clock() - member.since_ms < _MOVED_WITHIN_MS and not member.is_refused
        return _Standing("failed" if member.is_refused else "replacing", member.note, is_prompt)
    if not member.secret_digest or member.token:
        is_late = not member.is_made and keeper.clock() > member.token_ends_ms > 0
        return _Standing("joining", member.note, not is_late)
    return _of_joined(keeper, manifests, member)


def _of_joined(keeper: Keeper, manifests: Manifests, member: Member) -> _Standing:
    word, now_ms = keeper.words.get(member.name), keeper.clock()
    if not keeper.is_heard(member.name):
        return _Standing("unreachable", member.note or "its service gpupool-machine is silent", False)
    if word is None:
        return _Standing("unknown", "it has yet to speak")
    if error := keeper.lasting_error(member.name):
        return _Standing("failed", error, False)
    if not member.is_surveyed and member.note:
        return _Standing("failed", member.note, False)
    wants_gateway = member.role == ("backup" if keeper.spec.has_backup else "head") and not member.gateway
    if not manifests.is_applied(member.name) or not member.is_surveyed or wants_gateway:
        return _Standing("installing", word.report.error or word.report.doing)
    if not member.has_gpus:
        return _Standing("ready", is_under_way=False)
    if (node := (keeper.nodes or {}).get(member.name)) is None or not member.agent:
        return _Standing("installing" if not member.agent else "unknown", "waiting for Slurm and the pool")
    is_fresh = now_ms - word.since_ms < _NOTICED_WITHIN_MS
    is_due = node.state == "unknown" and is_fresh
    if not member.is_proven:
        is_due = node.state != "down" or is_fresh
    return _Standing(node.state, node.reason, is_due)


def _warnings(keeper: Keeper, members: list[Member]) -> list[str]:
    spec, found = keeper.spec, keeper.reservation
    warnings = [f"{what}: {why}" for what, why in list(keeper.problems.items())]
    if found and (
        lack := commitments.lack_of(commitments.commitment_of(spec.provider, found, spec.commitment))
    ):
        warnings.append(f"the reservation is no commitment in the pool's reports: {lack}")
    if found and found.is_declared:
        warnings.append(
            f"the cap of {found.nodes} nodes is only declared: {spec.provider} does not enforce it"
        )
    for one in members:
        if one.faulty_host and one.host == one.faulty_host and one.stage == "present":
            warnings.append(f"{one.name} is back on host {one.host}, which was reported. Its test decides")
        if one.maintenance_ms is not None:
            due = to_datetime(one.maintenance_ms, UTC).isoformat(timespec="minutes")
            warnings.append(f"{one.name} is due for maintenance from {due}: {one.maintenance_why}")
    return warnings
