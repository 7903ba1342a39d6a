"""Rule 2, second half: nodes kept for a job that smaller work has passed for too long."""

import math

from gpupool.policy.demand import SERVING, Demand, Holding, Phase
from gpupool.policy.plan import Ground
from gpupool.policy.space import Space, covers, with_freed
from gpupool.policy.standing import Standing, ground_for, prospective_standing, standing_of
from gpupool.policy.state import Hold, PoolState, is_shared


def choose_hold(state: PoolState, demand: Demand, gpu_type: str, now_ms: int) -> Hold | None:
    """The nodes that will have room soonest. None if waiting would never clear enough of them."""
    holder, ask = prospective_standing(state, demand, gpu_type), demand.ask
    evicts = state.rules.evicts and any(state.evictable[gpu_type, level] for level in range(ask.priority))
    emptier_is_sooner = not (evicts or state.stopping or state.with_time_limits)
    prospects: list[tuple[float, int, str]] = []
    for free_gpus, names in reversed(list(enumerate(state.indexes[gpu_type].by_free_gpus))):
        if emptier_is_sooner and free_gpus < ask.gpus and len(prospects) >= ask.nodes:
            break
        for name in names:
            if (prospect := _prospect(state, state.nodes[name], holder, evicts, now_ms)) is not None:
                prospects.append((*prospect, name))
    if len(prospects) < demand.ask.nodes:
        return None
    chosen = sorted(prospects)[: demand.ask.nodes]
    ready_ms = chosen[-1][0]
    nodes = frozenset(name for _, _, name in chosen)
    return Hold(demand, nodes, None if ready_ms == math.inf else int(ready_ms), now_ms)


def was_entered(state: PoolState, hold: Hold) -> bool:
    """Then other nodes may be the better choice by now, and these may be keeping work out for nothing."""
    tenants = (tenant for name in hold.nodes if name in state.nodes for tenant in state.nodes[name].tenants)
    return any(state.holdings[tenant].since_ms >= hold.chosen_ms for tenant in tenants)


def barred_nodes(state: PoolState, entrant: Standing, gpu_type: str, now_ms: int) -> frozenset[str]:
    hold, ask = state.holds.get(gpu_type), entrant.ask
    if hold is None or ask == hold.demand.ask or ask.priority > hold.demand.ask.priority:
        return frozenset()
    holder = prospective_standing(state, hold.demand, gpu_type)
    takes_nothing = not (ask.gpus or ask.millicpus or ask.memory_mib)
    ends_in_time = (
        hold.ready_ms is not None
        and ask.time_limit_ms is not None
        and now_ms + ask.time_limit_ms + ask.grace_ms <= hold.ready_ms
    )
    gives_way = state.rules.evicts and ground_for(holder, entrant) is Ground.PRIORITY
    return (
        frozenset()
        if takes_nothing or ends_in_time or gives_way or _is_owed_more(entrant, holder)
        else hold.nodes
    )


def _is_owed_more(entrant: Standing, holder: Standing) -> bool:
    """A job that would borrow keeps nothing from work within quota, except from its own team's equals."""
    are_equals = (entrant.ask.team, entrant.ask.priority) == (holder.ask.team, holder.ask.priority)
    return entrant.inside_quota and not (holder.inside_quota or holder.ask.priority == SERVING or are_equals)


def _prospect(
    state: PoolState, space: Space, holder: Standing, evicts: bool, now_ms: int
) -> tuple[float, int] | None:
    """When the node will have room, and how many GPUs must come free for that."""
    if space.is_spared_from(holder.ask):
        return None
    room, need = space.later.room, space.need_of(holder.ask)
    endings = []
    for tenant, placement in space.tenants.items():
        holding = state.holdings[tenant]
        if not holding.is_active or not is_shared(holding):
            continue
        if (
            evicts
            and holding.demand.ask.priority < holder.ask.priority
            and ground_for(holder, standing_of(state, holding)) is Ground.PRIORITY
        ):
            room = with_freed(room, placement)
        elif holding.demand.ask.siblings is None:
            endings.append((_latest_end_ms(holding), tenant))
    ready_ms: float = now_ms
    short = max(0, need[0] - room[0])
    for end_ms, tenant in sorted(endings):
        if covers(room, need):
            break
        room, ready_ms = with_freed(room, space.tenants[tenant]), end_ms
    return (ready_ms, short) if covers(room, need) else None


def _latest_end_ms(holding: Holding) -> float:
    ask = holding.demand.ask
    if ask.time_limit_ms is None or holding.phase is Phase.CLAIMED:
        return math.inf
    return holding.since_ms + ask.time_limit_ms + ask.grace_ms
