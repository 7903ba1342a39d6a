"""Takes in where a cluster has started work, which is the truth whatever the policy had in mind."""

from dataclasses import replace
from typing import NamedTuple

from gpupool.policy.demand import Holding, Phase
from gpupool.policy.leaving import is_clear
from gpupool.policy.space import covers, mask_of
from gpupool.policy.state import PoolState


class Seating(NamedTuple):
    holding: Holding
    moved: list[Holding]
    """Claims that now have other GPUs of the same nodes."""
    displaced: list[tuple[Holding, bool]]
    """Claims that are back in the queue, each with whether its room had been ready."""


def seat(state: PoolState, holding: Holding, now_ms: int) -> Seating:
    """For a demand that is not in the state. GPUs that other work already has are left with that."""
    places = [one for one in holding.placements if one.node in state.nodes]
    in_reach = {
        claimed for one in places for claimed in state.claims.intersection(state.nodes[one.node].tenants)
    }
    claims = sorted((state.holdings[claimed] for claimed in in_reach), key=lambda claim: claim.demand.rank)
    were_clear = [is_clear(state, claim) for claim in claims]
    for claim in claims:
        state.remove(claim.demand.id, now_ms)
    for position, one in enumerate(places):
        space = state.nodes[one.node]
        vacant = space.now.mask & space.later.mask
        places[position] = replace(one, gpus=tuple(index for index in one.gpus if vacant >> index & 1))
    seating = Seating(
        state.hold(holding._replace(placements=tuple(places)) if places else vacated(holding)), [], []
    )
    for claim, was_clear in zip(claims, were_clear, strict=True):
        if (kept := _refitted(state, claim)) is None:
            state.enqueue(claim.demand)
            seating.displaced.append((claim, was_clear))
        elif state.hold(kept) != claim:
            seating.moved.append(kept)
    return seating


def vacated(holding: Holding) -> Holding:
    """What is left of a run whose GPUs are gone, until its result is known."""
    ask = holding.demand.ask._replace(gpus=0, guarantee=None, siblings=None)
    return holding._replace(
        demand=holding.demand._replace(ask=ask), placements=(), phase=Phase.STUCK, block=None
    )


def _refitted(state: PoolState, claim: Holding) -> Holding | None:
    ask, placements = claim.demand.ask, []
    for placement in claim.placements:
        space = state.nodes[placement.node]
        if not covers(space.later.room, space.need_of(ask)):
            return None
        placements.append(space.carve(ask) if mask_of(placement.gpus) & ~space.later.mask else placement)
    return claim._replace(placements=tuple(placements))
