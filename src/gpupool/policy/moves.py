"""The moves of one decision. Each changes the state, and adds its steps to the plan."""

from gpupool.domain.node import Placement
from gpupool.domain.units import SECOND_MS
from gpupool.policy.demand import RUNNING, Demand, Holding, Phase
from gpupool.policy.enclosing import Enclosure
from gpupool.policy.eviction import Clearance, VictimFinder
from gpupool.policy.leaving import deadline_for, in_the_way, is_clear
from gpupool.policy.plan import Claim, Evict, Hurry, Plan, Start, Unclaim
from gpupool.policy.standing import prospective_standing
from gpupool.policy.state import PoolState

EXIT_ALLOWANCE_MS = 30 * SECOND_MS
"""How long after SIGKILL a run may take to be gone, before claims on its GPUs expire."""
START_ALLOWANCE_MS = 90 * SECOND_MS
"""How long a cluster may take to start work in room that is ready for it."""


class Moves:
    def __init__(self, state: PoolState, now_ms: int, plan: Plan, finder: VictimFinder) -> None:
        self._state = state
        self._now_ms = now_ms
        self._plan = plan
        self._finder = finder
        self.room_was_released = False
        """By a claim or a hold. Work earlier in the order may want it."""

    def run(self, demand: Demand, gpu_type: str, placements: tuple[Placement, ...]) -> None:
        self._leave_queue(demand)
        holding = Holding(demand, gpu_type, placements, RUNNING, self._now_ms)
        self._plan.steps.append(Start(self._state.hold(holding)))
        self._finder.note_entered(holding)

    def enclose(self, block: Demand, enclosure: Enclosure) -> None:
        state = self._state
        for replica in enclosure.replicas:
            state.remove(replica.demand.id, self._now_ms)
        self.run(block, enclosure.gpu_type, (enclosure.placement,))
        for replica in enclosure.replicas:
            state.hold(replica)

    def enter(self, demand: Demand, gpu_type: str, placements: tuple[Placement, ...]) -> None:
        """Into room that is ready."""
        if self._state.rules.places:
            self.run(demand, gpu_type, placements)
        else:
            self._hold_claim(demand, gpu_type, placements, self._now_ms + START_ALLOWANCE_MS)

    def await_start(self, claim: Holding) -> None:
        """Puts back a claim whose room is ready, with only the time that a cluster needs to use it."""
        deadline_ms = min(claim.deadline_ms or 0, self._now_ms + START_ALLOWANCE_MS)
        if (kept := self._state.hold(claim._replace(deadline_ms=deadline_ms))) != claim:
            self._plan.steps.append(Claim(kept))

    def claim(self, demand: Demand, clearance: Clearance) -> None:
        state, steps = self._state, self._plan.steps
        latest_ms = self._now_ms + state.rules.max_grace_ms[demand.ask.priority]
        standing = prospective_standing(state, demand, clearance.gpu_type)
        for holding, ground in clearance.victims:
            if holding.phase is Phase.CLAIMED:
                self.unclaim(holding.demand.id, was_taken_over=True)
                continue
            deadline_ms = min(latest_ms, self._now_ms + holding.demand.ask.grace_ms)
            state.begin_stop(holding.demand.id, deadline_ms)
            steps.append(Evict(holding.demand.id, demand.id, ground, deadline_ms))
        placements = tuple(space.carve(demand.ask) for space in clearance.nodes)
        clear_ms = latest_ms
        for leaving in in_the_way(state, placements):
            deadline_ms = deadline_for(state, standing, state.holdings[leaving], self._now_ms)
            if deadline_ms != state.holdings[leaving].deadline_ms:
                state.begin_stop(leaving, deadline_ms)
                steps.append(Hurry(leaving, deadline_ms))
            clear_ms = max(clear_ms, deadline_ms)
        allowance_ms = EXIT_ALLOWANCE_MS + (0 if state.rules.places else START_ALLOWANCE_MS)
        self._hold_claim(demand, clearance.gpu_type, placements, clear_ms + allowance_ms)

    def unclaim(self, demand_id: str, was_taken_over: bool = False, was_unused: bool = False) -> None:
        demand = self._state.remove(demand_id, self._now_ms)
        if was_taken_over:
            demand = demand._replace(ask=demand.ask._replace(has_given_way=True))
        if was_unused:
            demand = demand._replace(ask=demand.ask._replace(evicts=False, siblings=None))
        self._state.enqueue(demand)
        self._plan.steps.append(Unclaim(demand_id, was_taken_over, was_unused))
        self.room_was_released = True

    def expire(self) -> None:
        """Gives up on runs that will not die, and on claims that cannot be met."""
        state = self._state
        for leaving in sorted(state.stopping):
            holding = state.holdings[leaving]
            if (holding.deadline_ms or 0) + EXIT_ALLOWANCE_MS <= self._now_ms:
                for placement in holding.placements:
                    for claimed in sorted(state.claims.intersection(state.nodes[placement.node].tenants)):
                        self.unclaim(claimed)
                state.mark_stuck(leaving)
        for claimed in sorted(state.claims):
            claim = state.holdings[claimed]
            spaces = (state.nodes[placement.node] for placement in claim.placements)
            lost_a_node = not all(
                space.is_open and not space.is_spared_from(claim.demand.ask) for space in spaces
            )
            if lost_a_node or (claim.deadline_ms or 0) <= self._now_ms:
                is_unused = not state.rules.places and not lost_a_node and is_clear(state, claim)
                self.unclaim(claimed, was_unused=is_unused)

    def _hold_claim(
        self, demand: Demand, gpu_type: str, placements: tuple[Placement, ...], until_ms: int
    ) -> None:
        self._leave_queue(demand)
        claim = Holding(demand, gpu_type, placements, Phase.CLAIMED, self._now_ms, until_ms)
        self._plan.steps.append(Claim(self._state.hold(claim)))
        self._finder.note_entered(claim)

    def _leave_queue(self, demand: Demand) -> None:
        state = self._state
        if demand.id in state.queue.demands:
            holds = len(state.holds)
            state.remove(demand.id, self._now_ms)
            self.room_was_released |= len(state.holds) < holds
