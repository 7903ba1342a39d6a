"""A replica that leaves passes its room to its successor, so that other waiting work cannot slip in."""

from gpupool.policy.demand import Ask, Demand, Holding, Phase
from gpupool.policy.moves import EXIT_ALLOWANCE_MS, START_ALLOWANCE_MS
from gpupool.policy.space import Space, covers, with_freed
from gpupool.policy.state import PoolState


def would_fit(state: PoolState, leaver: Holding, ask: Ask) -> bool:
    """Whether the successor has room once the leaver has gone."""
    space = _space_of(state, leaver)
    if not state.nodes[space.node].is_open or space.node in ask.barred:
        return False
    if ask.gpu_type not in (None, space.gpu_type):
        return False
    freed = len(leaver.placements[0].gpus) if leaver.stays else 0
    if leaver.block is not None:
        is_allowed = ask.guarantee == leaver.demand.ask.guarantee
    else:
        more = ask.gpus - (freed if ask.team == leaver.demand.ask.team else 0)
        is_allowed = not state.account(ask.team, space.gpu_type).excess_later(more)
    room = with_freed(space.later.room, leaver.placements[0]) if leaver.stays else space.later.room
    return is_allowed and covers(room, space.need_of(ask))


def holds_as_firmly(state: PoolState, leaver: Holding, ask: Ask) -> bool:
    """Whether the successor would keep all of that room, against the same rivals."""
    place = leaver.placements[0]
    takes_all = covers(_space_of(state, leaver).need_of(ask), with_freed((0, 0, 0), place))
    if not state.rules.places:
        takes_all = ask.gpus >= len(place.gpus)  # A cluster rounds the rest in its own way.
    return takes_all and (leaver.block is not None or ask.priority >= leaver.demand.ask.priority)


def hand_over(state: PoolState, leaver: Holding, successor: Demand, now_ms: int) -> Holding | None:
    """Turns the waiting successor into a claim. Blocks take no claims."""
    if leaver.phase is not Phase.STOPPING or leaver.block is not None:
        return None
    if not would_fit(state, leaver, successor.ask):
        return None
    space = _space_of(state, leaver)
    allowance_ms = EXIT_ALLOWANCE_MS + (0 if state.rules.places else START_ALLOWANCE_MS)
    until_ms = (leaver.deadline_ms or now_ms) + allowance_ms
    state.remove(successor.id, now_ms)
    placements = (space.carve(successor.ask),)
    return state.hold(Holding(successor, space.gpu_type, placements, Phase.CLAIMED, now_ms, until_ms))


def _space_of(state: PoolState, holding: Holding) -> Space:
    if holding.block is None:
        return state.nodes[holding.placements[0].node]
    return state.blocks[holding.demand.ask.guarantee or ""][holding.block]
