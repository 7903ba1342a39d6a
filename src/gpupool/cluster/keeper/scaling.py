"""Node autoscaling: it meters on-demand nodes, grows for waiting work, and gives idle nodes back."""

from datetime import UTC

from gpupool.cluster.keeper.keeper import Keeper
from gpupool.cluster.keeper.membership import add_node, dismiss
from gpupool.cluster.keeper.roster import Member, Roster
from gpupool.domain.instants import to_datetime
from gpupool.domain.specs.cluster_parts import Autoscale
from gpupool.domain.units import SECOND_MS
from gpupool.policy import node_scaling
from gpupool.providers.cloud import Reservation

_EVERY_MS = 5 * SECOND_MS
_FOR_WANT_OF_GPUS = "capacity", "min_runtime", "held_for_other_job", "observe_mode"


def month_of(at_ms: int) -> str:
    return to_datetime(at_ms, UTC).strftime("%Y-%m")


def autoscale(keeper: Keeper) -> None:
    if not keeper.is_due("autoscaling", _EVERY_MS):
        return
    rule = keeper.spec.autoscale
    with keeper.changing() as roster:
        _keep_budget(roster, rule, keeper.clock())
    if rule is None or keeper.nodes is None or keeper.reservation is None:
        return
    waiting = _waiting(keeper, keeper.reservation.node_gpus)
    with keeper.changing() as roster:
        ripe = [gpus for since_ms, gpus in waiting if keeper.clock() - since_ms >= rule.grow_after_ms]
        _grow(keeper, roster, rule, keeper.reservation, ripe)
        _shrink(keeper, roster, rule, is_needed=bool(waiting))


def _keep_budget(roster: Roster, rule: Autoscale | None, now_ms: int) -> None:
    """Time in which the keeper was down is billed too."""
    rented = [one for one in roster.members.values() if one.origin == "on-demand"]
    if not rented:
        roster.metered_ms = 0
        return
    month, billed = month_of(now_ms), sum(bool(one.launch_key) for one in rented)
    roster.spent[month] = roster.spent.get(month, 0) + billed * max(0, now_ms - (roster.metered_ms or now_ms))
    roster.metered_ms, terms = now_ms, rule.on_demand if rule else None
    for member in rented[node_scaling.affordable(terms, roster.spent[month]) :]:
        dismiss(member, "after-checkpoint", "the budget for on-demand nodes does not cover it")
    for member in rented if terms and not node_scaling.left_ms(terms, roster.spent[month]) else ():
        dismiss(member, "now", "the budget for on-demand nodes is spent")


def _waiting(keeper: Keeper, node_gpus: int) -> list[tuple[int, int]]:
    """Since when each waits for GPUs, and for how many. An endpoint does not say, and counts as a node."""
    short = [one for one in keeper.pool.workloads() if one.reason_code in _FOR_WANT_OF_GPUS]
    keeper.waiting_since_ms = {one.id: keeper.waiting_since_ms.get(one.id, keeper.clock()) for one in short}
    return [(keeper.waiting_since_ms[one.id], one.gpus if one.kind == "job" else node_gpus) for one in short]


def _grow(
    keeper: Keeper, roster: Roster, rule: Autoscale, reservation: Reservation, waiting: list[int]
) -> None:
    nodes, now_ms = [one for one in roster.members.values() if one.has_gpus], keeper.clock()
    if any(one.stage == "failed" for one in nodes):
        return
    unlaunched = sum(one.origin == "reserved" and one.stage == "launching" for one in nodes)
    reserved_here = sum(one.origin != "on-demand" for one in nodes)
    free = reservation.nodes - reserved_here
    if reservation.free_nodes is not None:
        free = min(free, reservation.free_nodes - unlaunched)
    fleet = node_scaling.Fleet(
        nodes=len(nodes),
        on_demand=len(nodes) - reserved_here,
        coming=sum(not (one.is_proven or one.leaving or _awaits_reserved_room(one)) for one in nodes),
        node_gpus=reservation.node_gpus,
        free_reserved=0 if reservation.hindrance or any(map(_awaits_reserved_room, nodes)) else free,
        spent_ms=roster.spent.get(month_of(now_ms), 0),
    )
    reserved, on_demand = node_scaling.growth(rule, fleet, waiting)
    for number in range(reserved + on_demand):
        add_node(
            roster, keeper.spec.name, "reserved" if number < reserved else "on-demand", now_ms, is_extra=True
        )
    roster.metered_ms = roster.metered_ms or (now_ms if on_demand else 0)


def _awaits_reserved_room(member: Member) -> bool:
    return member.origin == "reserved" and member.waiting_since_ms is not None


def _shrink(keeper: Keeper, roster: Roster, rule: Autoscale, is_needed: bool) -> None:
    now_ms, nodes = keeper.clock(), keeper.nodes or {}
    staying = [one for one in roster.members.values() if one.has_gpus and not one.leaving]
    extras = sorted(
        (one for one in staying if one.is_extra), key=lambda one: (one.origin != "on-demand", -one.ordinal)
    )
    for number, member in enumerate(extras):
        node = nodes.get(member.name)
        has_work = node is not None and any(one.workload_id or one.guarantee for one in node.devices)
        is_arriving = (
            member.stage == "present" and not member.is_proven and not (node and node.state == "down")
        )
        member.idle_since_ms = (
            None if has_work or is_needed or is_arriving else member.idle_since_ms or now_ms
        )
        if number < len(staying) - rule.max_nodes:
            dismiss(member, "when-idle", "the cluster is above `max_nodes`")
        elif member.idle_since_ms and now_ms - member.idle_since_ms >= rule.shrink_after_ms:
            dismiss(member, "when-idle", "it has been idle")
