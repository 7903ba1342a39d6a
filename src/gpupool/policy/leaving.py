"""Runs that are already stopping: which of them a claim waits for, and for how long."""

from gpupool.domain.node import Placement
from gpupool.policy.demand import Holding
from gpupool.policy.plan import Ground
from gpupool.policy.space import Space, mask_of
from gpupool.policy.standing import Standing, ground_for
from gpupool.policy.state import PoolState


def is_clear(state: PoolState, claim: Holding) -> bool:
    ask = claim.demand.ask
    is_vacant = all(_is_vacant(state.nodes[placement.node], placement) for placement in claim.placements)
    if not is_vacant or not state.account(ask.team, claim.gpu_type).excess_now(ask.total_gpus):
        return is_vacant
    # A cluster may restart a victim over its team's limit, and then no waiting would get under it.
    leaving = (state.holdings[one] for one in state.stopping)
    return not state.rules.places and not any(
        (one.demand.ask.team, one.gpu_type) == (ask.team, claim.gpu_type) for one in leaving
    )


def in_the_way(state: PoolState, placements: tuple[Placement, ...]) -> list[str]:
    """The stopping runs that a claim has to wait for."""
    leaving: set[str] = set()
    for placement in placements:
        space = state.nodes[placement.node]
        short = space.now.millicpus < placement.millicpus or space.now.memory_mib < placement.memory_mib
        stopping = state.stopping.intersection(space.tenants)
        overlapping = {one for one in stopping if set(space.tenants[one].gpus) & set(placement.gpus)}
        leaving |= overlapping or (stopping if short else set())
    return sorted(leaving)


def deadline_for(state: PoolState, newcomer: Standing, leaving: Holding, now_ms: int) -> int:
    """Its own deadline, or the one that it would get if the newcomer evicted it, whichever is sooner."""
    demand, own_ms = leaving.demand, leaving.deadline_ms or 0
    inside_quota = state.account(demand.ask.team, leaving.gpu_type).would_be_inside(demand)
    ground = ground_for(newcomer, Standing(demand.ask, inside_quota))
    if ground is None or not state.rules.evicts:
        return own_ms
    ripe_ms = leaving.since_ms + state.rules.min_runtime_ms if ground is Ground.QUOTA else now_ms
    return min(own_ms, max(now_ms, ripe_ms) + state.rules.max_grace_ms[newcomer.ask.priority])


def would_hurry(state: PoolState, newcomer: Standing, claim: Holding, now_ms: int) -> bool:
    """The claim waits for a run that would have to leave sooner for the newcomer."""
    # None leaves sooner than this for it, and most claims wait for runs that must be gone by then anyway.
    soonest_ms = now_ms + state.rules.max_grace_ms[newcomer.ask.priority]
    tenants = (one for place in claim.placements for one in state.nodes[place.node].tenants)
    if all((state.holdings[one].deadline_ms or 0) <= soonest_ms for one in tenants if one in state.stopping):
        return False
    leaving = (state.holdings[one] for one in in_the_way(state, claim.placements))
    return any(deadline_for(state, newcomer, one, now_ms) < (one.deadline_ms or 0) for one in leaving)


def _is_vacant(space: Space, placement: Placement) -> bool:
    now = space.now
    has_gpus = not mask_of(placement.gpus) & ~now.mask
    return has_gpus and now.millicpus >= placement.millicpus and now.memory_mib >= placement.memory_mib
