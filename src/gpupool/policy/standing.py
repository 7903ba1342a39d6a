"""Rule 5: who may evict whom."""

from typing import TYPE_CHECKING, NamedTuple

from gpupool.domain.clusters.foreign_job import Resistance
from gpupool.policy.demand import BLOCK, SERVING, Ask, Demand, Holding
from gpupool.policy.plan import Ground

if TYPE_CHECKING:
    from gpupool.policy.state import PoolState


class Standing(NamedTuple):
    ask: Ask
    inside_quota: bool


def standing_of(state: "PoolState", holding: Holding) -> Standing:
    demand = holding.demand
    return Standing(demand.ask, state.account(demand.ask.team, holding.gpu_type).is_inside(demand))


def prospective_standing(state: "PoolState", demand: Demand, gpu_type: str) -> Standing:
    """Of waiting work, if it were to start."""
    return Standing(demand.ask, state.account(demand.ask.team, gpu_type).would_be_inside(demand))


def ground_for(newcomer: Standing, victim: Standing) -> Ground | None:
    """`Ground.QUOTA` holds only once the victim has run for `min_runtime`."""
    ask, other = newcomer.ask, victim.ask
    if other.resistance is Resistance.TOTAL:
        return None
    if other.resistance is Resistance.SAVE_GUARANTEES and ask.priority != BLOCK:
        return None
    same_team = ask.team == other.team
    if ask.priority > other.priority:
        if ask.priority == BLOCK:
            return Ground.GUARANTEE
        if ask.priority == SERVING or newcomer.inside_quota or not victim.inside_quota:
            return Ground.PRIORITY
        # Borrowed work may push out its own team's work within quota, but not after giving way itself:
        # two teams would otherwise reclaim and displace in turn for ever.
        return Ground.PRIORITY if same_team and not ask.has_given_way else None
    # Work without GPUs borrows too: its CPUs and memory can keep a quota's GPUs idle.
    if newcomer.inside_quota and not victim.inside_quota and not same_team and other.priority < SERVING:
        return Ground.QUOTA
    return None
