"""On a cluster a claim is only a request: the cluster may give its room to another, or never use it."""

from gpupool.control.pool import Pool
from gpupool.domain.reservation import Reservation
from gpupool.domain.units import HOUR_MS, SECOND_MS
from gpupool.engines.protocol import Pin
from gpupool.policy import seating
from gpupool.policy.demand import Demand, Holding
from gpupool.policy.leaving import is_clear
from gpupool.policy.plan import Obstacle

# The first can be plain bad luck: room that was given away a moment before the pin arrived.
_FORGIVEN_STALLS = 1
_FIRST_STALL_MS = 5 * SECOND_MS
# A limit is no bad luck, so the pause begins at ten minutes.
_STALLS_FOR_A_LIMIT = 9
# A job further ahead can keep the cluster from ever looking.
_LONGEST_VETTING_MS = 10 * SECOND_MS
# In one long pause between looks, the cluster may not even have been asked yet.
_LONGEST_STEP_MS = _LONGEST_VETTING_MS // 2


def save(pool: Pool, claim: Holding) -> None:
    """A foreign job's is not saved: the cluster remembers the job, and its room is simply claimed again."""
    if claim.demand.id not in pool.foreign:
        where = claim.gpu_type, claim.placements
        pool.save_reservation(Reservation(claim.demand.id, *where, claim.since_ms, claim.deadline_ms))


def drop(pool: Pool, demand_id: str) -> None:
    pool.delete_reservation(demand_id)
    if pool.state.knows(demand_id):
        pool.state.remove(demand_id, pool.now_ms)


def seat(pool: Pool, holding: Holding) -> Holding:
    pool.stalls.pop(holding.demand.id, None)
    seated = seating.seat(pool.state, holding, pool.now_ms)
    for claim in seated.moved:
        save(pool, claim)
    for claim, was_clear in seated.displaced:
        pool.delete_reservation(claim.demand.id)
        if was_clear:
            note_stall(pool, claim.demand.id)
    return seated.holding


def note_stall(pool: Pool, demand_id: str, at_least: int = 1) -> None:
    """Room was ready and it did not start. Without a pause that grows, it would evict for ever."""
    stalls = max(at_least, pool.stalls.get(demand_id, (0, 0))[0] + 1)
    doublings = min(stalls - _FORGIVEN_STALLS - 1, 20)
    pause_ms = 0 if doublings < 0 else _FIRST_STALL_MS << doublings
    # The pool's own work is tried at least hourly. What keeps a foreign job waiting may never change.
    pause_ms = pause_ms if demand_id in pool.foreign else min(pause_ms, HOUR_MS)
    pool.stalls[demand_id] = stalls, pool.now_ms + pause_ms


def next_retry_ms(pool: Pool) -> int | None:
    """When the next pause ends, of a stalled demand or after a holder that failed."""
    pauses = (*pool.stalls.values(), *pool.holder_problems.values())
    return min((until_ms for _, until_ms in pauses if until_ms > pool.now_ms), default=None)


def qualify(pool: Pool, demand: Demand, needs_only_room: bool | None, is_vetted: bool = True) -> None:
    """Lets a waiting demand evict and be pinned, or not. None says that the cluster has yet to judge it."""
    state = pool.state
    if demand.id in pool.vettings and needs_only_room is False:
        note_stall(pool, demand.id, _STALLS_FOR_A_LIMIT)
        del pool.vettings[demand.id]
    is_hindered = needs_only_room is False or pool.stalls.get(demand.id, (0, 0))[1] > pool.now_ms
    if demand.id in state.claims:
        claim = state.holdings[demand.id]
        if not is_hindered and demand.ask.barred.isdisjoint(one.node for one in claim.placements):
            if needs_only_room is None and claim.demand.ask.evicts:
                _disarm(pool, claim)
            return
        if needs_only_room is False:
            # Only at the head of its queue did it meet a limit. Further back it will seem to lack only room.
            note_stall(pool, demand.id, _STALLS_FOR_A_LIMIT if demand.id in pool.foreign else 1)
        current = claim.demand
    else:
        current = state.queue.demands.get(demand.id, demand)
    ask = demand.ask._replace(
        evicts=demand.ask.evicts and bool(needs_only_room) and not is_hindered,
        siblings=None if is_hindered else demand.ask.siblings,
        is_vetted=is_vetted or _vetting_ms(pool, demand.id) >= _LONGEST_VETTING_MS,
        has_given_way=demand.ask.has_given_way or current.ask.has_given_way,
    )
    if ask != current.ask or demand.id not in state.queue.demands:
        drop(pool, demand.id)
        state.enqueue(demand._replace(ask=ask))


def _disarm(pool: Pool, claim: Holding) -> None:
    """It keeps its room. Should it lose that, it evicts for no other until the cluster has judged it."""
    demand = pool.state.remove(claim.demand.id, pool.now_ms)
    pool.state.hold(claim._replace(demand=demand._replace(ask=demand.ask._replace(evicts=False))))


def choose_vettings(pool: Pool) -> None:
    """After a decision: the demands that would have evicted, had the cluster vetted them."""
    state = pool.state
    asks = (
        ask for ask, one in state.verdicts.items() if one.obstacle is Obstacle.CLUSTER_QUEUE and one.others
    )
    heads = filter(None, map(state.queue.head, asks))
    pool.vettings = {head.id: (_vetting_ms(pool, head.id), pool.now_ms) for head in heads}


def _vetting_ms(pool: Pool, demand_id: str) -> int:
    waited_ms, as_of_ms = pool.vettings.get(demand_id, (0, pool.now_ms))
    return waited_ms + min(pool.now_ms - as_of_ms, _LONGEST_STEP_MS)


def pins(pool: Pool) -> list[Pin]:
    found = [
        Pin(pool.tickets[one].id if one in pool.tickets else one, (), is_clear=True, expires_ms=0)
        for one in pool.vettings
    ]
    for demand_id in sorted(pool.state.claims):
        claim, ticket = pool.state.holdings[demand_id], pool.tickets.get(demand_id)
        if ticket is None and demand_id not in pool.foreign:
            continue
        nodes = tuple(placement.node for placement in claim.placements)
        found.append(
            Pin(
                ticket.id if ticket else demand_id, nodes, is_clear(pool.state, claim), claim.deadline_ms or 0
            )
        )
    return found
