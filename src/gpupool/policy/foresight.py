"""When waiting work would start if nothing else came: the policy, played forward on a copy of its state."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush

from gpupool.policy.decide import decide
from gpupool.policy.demand import BLOCK, Demand, Holding, Phase
from gpupool.policy.plan import Evict, Hurry, Start, Step
from gpupool.policy.state import PoolState

Length = Callable[[Demand, int], int | None]
"""How long a run takes in all, given how long it has run. None if nothing says that it will end."""


class Foresight:
    def __init__(self, state: PoolState, holdings: Iterable[Holding], length_of: Length, now_ms: int) -> None:
        """`state` has the nodes and the queue, and is used up."""
        self.starts_ms: dict[str, int] = {}
        self._state, self._length_of, self._now_ms = state, length_of, now_ms
        self._ends: list[tuple[int, str, int]] = []
        """When, whose, and the start of the run that it is of."""
        self._evicted: set[str] = set()
        for holding in sorted(holdings, key=lambda one: one.demand.ask.priority != BLOCK):
            self._expect_end(state.hold(holding))

    def decisions(self) -> Iterator[None]:
        """It pauses after each, so that the caller says how far to look."""
        state, ends = self._state, self._ends
        while state.queue.demands or state.claims:
            plan = decide(state, self._now_ms)
            for step in plan.steps:
                self._follow(step)
            yield
            due = [at_ms for at_ms in (ends[0][0] if ends else None, plan.next_ms) if at_ms is not None]
            if not due:
                return
            self._now_ms = max(self._now_ms + 1, min(due))
            while ends and ends[0][0] <= self._now_ms:
                self._end(*heappop(ends)[1:])

    def _follow(self, step: Step) -> None:
        if isinstance(step, Start):
            self.starts_ms.setdefault(step.holding.demand.id, self._now_ms)
            self._expect_end(step.holding)
        elif isinstance(step, Evict):
            self._evicted.add(step.victim_id)
            self._expect_end(self._state.holdings[step.victim_id])
        elif isinstance(step, Hurry):
            self._expect_end(self._state.holdings[step.demand_id])

    def _expect_end(self, holding: Holding) -> None:
        length_ms = self._length_of(holding.demand, self._now_ms - holding.since_ms)
        if holding.phase is Phase.STOPPING:
            heappush(self._ends, (holding.deadline_ms or self._now_ms, holding.demand.id, holding.since_ms))
        elif holding.phase is Phase.RUNNING and length_ms is not None:
            heappush(self._ends, (holding.since_ms + length_ms, holding.demand.id, holding.since_ms))

    def _end(self, demand_id: str, since_ms: int) -> None:
        held = self._state.holdings.get(demand_id)
        if held and held.since_ms == since_ms and held.occupies:
            demand = self._state.remove(demand_id, self._now_ms)
            if demand_id in self._evicted and held.phase is Phase.STOPPING:
                self._state.enqueue(demand._replace(ask=demand.ask._replace(has_given_way=True)))
