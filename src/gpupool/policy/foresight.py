"""When waiting work would start if nothing else arrived: the policy, played forward on a copy of its state."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush

from gpupool.policy.decide import decide
from gpupool.policy.demand import BLOCK, Demand, Holding, Phase
from gpupool.policy.plan import Evict, Hurry, Start
from gpupool.policy.state import PoolState

Length = Callable[[Demand, int], int | None]
"""How long a run takes in all, given how long it has run. None if nothing says that it will end."""


def starts(
    state: PoolState, holdings: Iterable[Holding], length_of: Length, now_ms: int
) -> Iterator[list[tuple[str, int]]]:
    """Each decision's first starts, with their times. `state` has the nodes and the queue, and is used up."""
    ends: list[tuple[int, str, int]] = []
    started, requeued = set[str](), set[str]()

    def expect_end(holding: Holding) -> None:
        length_ms = length_of(holding.demand, now_ms - holding.since_ms)
        if holding.phase is Phase.STOPPING:
            heappush(ends, (holding.deadline_ms or now_ms, holding.demand.id, holding.since_ms))
        elif holding.phase is Phase.RUNNING and length_ms is not None:
            heappush(ends, (holding.since_ms + length_ms, holding.demand.id, holding.since_ms))

    for holding in sorted(holdings, key=lambda one: one.demand.ask.priority != BLOCK):
        expect_end(state.hold(holding))
    while state.queue.demands or state.claims:
        plan, news = decide(state, now_ms), []
        for step in plan.steps:
            if isinstance(step, Start):
                expect_end(step.holding)
                news += [(step.holding.demand.id, now_ms)] * (step.holding.demand.id not in started)
                started.add(step.holding.demand.id)
            elif isinstance(step, Evict | Hurry):
                victim = step.victim_id if isinstance(step, Evict) else step.demand_id
                heappush(ends, (step.deadline_ms, victim, state.holdings[victim].since_ms))
                requeued.update([victim] * isinstance(step, Evict))
        yield news
        due = [at_ms for at_ms in (ends[0][0] if ends else None, plan.next_ms) if at_ms is not None]
        if not due:
            return
        now_ms = max(now_ms + 1, min(due))
        while ends and ends[0][0] <= now_ms:
            _, demand_id, since_ms = heappop(ends)
            if (held := state.holdings.get(demand_id)) and held.since_ms == since_ms and held.occupies:
                demand = state.remove(demand_id, now_ms)
                if demand_id in requeued and held.phase is Phase.STOPPING:
                    state.enqueue(demand._replace(ask=demand.ask._replace(has_given_way=True)))
