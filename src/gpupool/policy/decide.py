"""One decision: go through the waiting work in order, and start it, make room for it, or say why not."""

import heapq

from gpupool.domain.node import Placement
from gpupool.domain.units import MINUTE_MS
from gpupool.policy.demand import BLOCK, Ask, Demand, Holding
from gpupool.policy.enclosing import find_enclosure
from gpupool.policy.eviction import Clearance, VictimFinder
from gpupool.policy.holds import barred_nodes, choose_hold, was_entered
from gpupool.policy.leaving import is_clear
from gpupool.policy.moves import EXIT_ALLOWANCE_MS, Moves
from gpupool.policy.order import Order, Turn
from gpupool.policy.placement import choose_block, choose_nodes, lone_node_of, nodes_with_room
from gpupool.policy.plan import Obstacle, Plan, Verdict
from gpupool.policy.standing import Standing, prospective_standing
from gpupool.policy.state import Hold, PoolState

_NO_CAPACITY = Verdict(Obstacle.CAPACITY)


def decide(state: PoolState, now_ms: int) -> Plan:
    """Returns the plan, and leaves `state` as it is with the plan carried out."""
    return _Decision(state, now_ms).make()


class _Decision:
    def __init__(self, state: PoolState, now_ms: int) -> None:
        self._state = state
        self._now_ms = now_ms
        self._plan = Plan()
        self._finder = VictimFinder(state, now_ms)
        self._moves = Moves(state, now_ms, self._plan, self._finder)
        self._known: dict[Ask, Verdict] = {}
        """Verdicts of the last decision that still hold."""

    def make(self) -> Plan:
        state = self._state
        if state.stopping or state.claims:
            self._moves.expire()
        if state.is_settled and self._nothing_has_eased():
            self._known, self._plan.next_ms = state.verdicts, state.next_ms
        holds = dict(state.holds)
        if len(self._known) < len(state.queue.lines) or not state.is_settled:
            self._walk()
        while self._moves.room_was_released:
            self._walk()
        for claimed in state.claims:
            self._plan.revisit_at(state.holdings[claimed].deadline_ms or 0)
        for leaving in state.stopping:
            self._plan.revisit_at((state.holdings[leaving].deadline_ms or 0) + EXIT_ALLOWANCE_MS)
        state.is_settled, state.next_ms = not self._plan.steps and state.holds == holds, self._plan.next_ms
        # Not remembered with the verdicts, since an arrival can take a hold over.
        for hold in state.holds.values():
            if self._stale_ms(hold) > self._now_ms and was_entered(state, hold):
                self._plan.revisit_at(self._stale_ms(hold))
        return self._plan

    def _nothing_has_eased(self) -> bool:
        """Then only what has arrived needs a look."""
        state = self._state
        moments_ms = [state.next_ms, *(self._stale_ms(hold) for hold in state.holds.values())]
        state.is_settled &= all(at_ms is None or self._now_ms < at_ms for at_ms in moments_ms)
        return state.is_settled

    def _stale_ms(self, hold: Hold) -> int:
        """When its nodes are chosen again."""
        return hold.chosen_ms + max(self._state.rules.hold_after_ms, MINUTE_MS)

    def _walk(self) -> None:
        """Stops early when a claim or hold lets go of room, which work earlier in the order may want."""
        state, moves, steps = self._state, self._moves, self._plan.steps
        moves.room_was_released = False
        state.verdicts = {}
        heads = list(state.queue.heads.values())
        if state.claims:
            heads += [state.holdings[claimed].demand for claimed in state.claims]
        turn_of = Order(state, self._now_ms).turn_of if len(heads) > 1 else _alone
        turns = list(map(turn_of, heads))
        heapq.heapify(turns)
        steps_before = len(steps)
        while turns and not moves.room_was_released:
            turn = heapq.heappop(turns)
            demand = turn[-1]
            if turns and len(steps) > steps_before and (current := turn_of(demand)) > turn:
                heapq.heappush(turns, current)
            elif demand.id in state.claims:
                self._redeem(state.holdings[demand.id])
            elif verdict := self._admit(demand):
                state.verdicts[demand.ask] = verdict
            elif following := state.queue.head(demand.ask):
                heapq.heappush(turns, turn_of(following))

    def _admit(self, demand: Demand) -> Verdict | None:
        """None if the demand has left the queue."""
        if self._known and not self._plan.steps and demand.ask in self._known:
            return self._known[demand.ask]
        ask, places = demand.ask, self._state.rules.places
        if self._start_in_block(demand):
            return None
        if not places and self._guarantee_is_moving(ask, only_if_clear=True):
            return Verdict(Obstacle.GUARANTEE_MOVING)
        if room := self._free_room(demand):
            if not places and not self._is_placed_by_policy(demand, *room):
                return Verdict(Obstacle.CLUSTER_QUEUE)
            self._moves.enter(demand, *room)
            return None
        if (
            ask.priority == BLOCK
            and self._state.rules.encloses
            and (found := find_enclosure(self._state, ask))
        ):
            self._moves.enclose(demand, found)
            return None
        verdict = self._plain_refusal(demand) or self._make_room(demand)
        if verdict is not None and ask.priority != BLOCK and ask.evicts and places:
            self._consider_hold(demand, verdict)
        return verdict

    def _is_placed_by_policy(self, demand: Demand, gpu_type: str, places: tuple[Placement, ...]) -> bool:
        """On a cluster: what must be spread or needs a kept node, and work within quota left waiting."""
        state, ask = self._state, demand.ask
        spaces = (state.nodes[one.node] for one in places)
        if ask.siblings is not None or (ask.evicts and any(one.is_spare or one.is_kept for one in spaces)):
            return True
        if not (
            state.rules.evicts and ask.evicts and state.account(ask.team, gpu_type).would_be_inside(demand)
        ):
            return False
        due_ms = demand.submitted_ms + state.rules.min_runtime_ms
        if due_ms > self._now_ms:
            self._plan.revisit_at(due_ms)
        return due_ms <= self._now_ms

    def _redeem(self, claim: Holding) -> None:
        state, demand = self._state, claim.demand
        cleared = is_clear(state, claim)
        if not (cleared or demand.ask.guarantee or self._may_have_free_room(claim)):
            return
        state.remove(demand.id, self._now_ms)
        if self._start_in_block(demand):
            self._moves.room_was_released = True
        elif cleared and state.rules.places:
            self._moves.run(demand, claim.gpu_type, claim.placements)
        elif cleared:
            self._moves.await_start(claim)
        elif room := self._free_room(demand):
            self._moves.enter(demand, *room)
            self._moves.room_was_released = True
        else:
            state.hold(claim)

    def _may_have_free_room(self, claim: Holding) -> bool:
        """Were it to let go of its own. Trying that would discard all that is known of possible victims."""
        state, ask = self._state, claim.demand.ask
        own = sum(state.nodes[one.node].now.mask.bit_count() >= ask.gpus for one in claim.placements)
        return any(own + state.indexes[one].count_with(ask.gpus) >= ask.nodes for one in state.types_for(ask))

    def _start_in_block(self, demand: Demand) -> bool:
        ask = demand.ask
        if ask.guarantee is None or ask.priority == BLOCK or not (block := choose_block(self._state, ask)):
            return False
        self._moves.run(demand, block.gpu_type, (block.carve(ask),))
        return True

    def _free_room(self, demand: Demand) -> tuple[str, tuple[Placement, ...]] | None:
        state, ask = self._state, demand.ask
        gpus = ask.gpus * ask.nodes
        for gpu_type in self._types_in_order(demand):
            if state.indexes[gpu_type].free_gpus < gpus:
                continue
            account = state.account(ask.team, gpu_type)
            if account.limit is not None and (account.excess_now(gpus) or account.excess_later(gpus)):
                continue
            if gpus > 1 and state.indexes[gpu_type].count_with(ask.gpus) < ask.nodes:
                continue
            barred = ask.barred
            if gpu_type in state.holds:
                standing = Standing(ask, account.would_be_inside(demand))
                barred = barred_nodes(state, standing, gpu_type, self._now_ms) or barred
            if nodes := choose_nodes(state, ask, nodes_with_room(state, ask, gpu_type, barred)):
                return gpu_type, tuple([space.carve(ask) for space in nodes])
        return None

    def _types_in_order(self, demand: Demand) -> list[str]:
        """The types where the team has quota left come first."""
        state, team = self._state, demand.ask.team
        gpu_types = state.types_for(demand.ask)
        if len(gpu_types) > 1:
            gpu_types.sort(key=lambda name: not state.account(team, name).would_be_inside(demand))
        return gpu_types

    def _plain_refusal(self, demand: Demand) -> Verdict | None:
        """What `_make_room` would say, at a fraction of its cost, of most that waits in a full pool."""
        state, ask = self._state, demand.ask
        if ask.guarantee is not None or len(gpu_types := state.types_for(ask)) != 1:
            return None
        account = state.account(ask.team, gpu_types[0])
        if account.limit is not None or state.indexes[gpu_types[0]].count_with(ask.gpus) >= ask.nodes:
            return None
        standing = Standing(ask, account.would_be_inside(demand))
        return _NO_CAPACITY if self._finder.is_hopeless(standing, gpu_types[0]) else None

    def _make_room(self, demand: Demand) -> Verdict | None:
        state, ask = self._state, demand.ask
        if self._guarantee_is_moving(ask):
            return Verdict(Obstacle.GUARANTEE_MOVING)
        clearances, verdicts = [], []
        for gpu_type in self._types_in_order(demand):
            standing = prospective_standing(state, demand, gpu_type)
            barred = barred_nodes(state, standing, gpu_type, self._now_ms) or ask.barred
            if clearance := self._clearance(demand, standing, gpu_type, barred):
                clearances.append(clearance)
            else:
                verdicts.append(self._why_not(ask, gpu_type, barred))
        if not clearances:
            return min(verdicts, key=_is_limit, default=Verdict(Obstacle.NEVER_FITS))
        cheapest = min(clearances, key=lambda clearance: clearance.cost)
        if cheapest.victims and not state.rules.evicts:
            return Verdict(Obstacle.OBSERVE_MODE, tuple(one.holding.demand.id for one in cheapest.victims))
        if cheapest.victims and not ask.is_vetted:
            return Verdict(Obstacle.CLUSTER_QUEUE, tuple(one.holding.demand.id for one in cheapest.victims))
        if not (state.rules.evicts or state.rules.places or ask.siblings):
            return Verdict(Obstacle.CLUSTER_QUEUE)
        self._moves.claim(demand, cheapest)
        return None

    def _clearance(
        self, demand: Demand, standing: Standing, gpu_type: str, barred: frozenset[str]
    ) -> Clearance | None:
        """Spreading a guarantee is worth a dearer victim, but no harm that could be avoided."""
        crowded = lone_node_of(self._state, demand.ask)
        spread = self._finder.find(demand, standing, gpu_type, barred | crowded) if crowded else None
        if spread is not None and not any(spread.harm_for(demand.ask)):
            return spread
        anywhere = self._finder.find(demand, standing, gpu_type, barred)
        found = filter(None, (spread, anywhere))
        return min(found, key=lambda clearance: clearance.harm_for(demand.ask), default=None)

    def _guarantee_is_moving(self, ask: Ask, only_if_clear: bool = False) -> bool:
        """Room is already being made for a block that this work can use, so it need not evict too."""
        if ask.guarantee is None or ask.priority == BLOCK:
            return False
        # On a cluster a block claims nothing until its holder is in the queue, which is a moment away.
        blocks = (line for line in self._state.queue.lines if line.priority == BLOCK and line.siblings)
        if not only_if_clear and any(one.guarantee == ask.guarantee and not one.evicts for one in blocks):
            return True
        return any(
            (claim.demand.ask.priority, claim.demand.ask.guarantee) == (BLOCK, ask.guarantee)
            and (not only_if_clear or is_clear(self._state, claim))
            for claim in (self._state.holdings[claimed] for claimed in self._state.claims)
        )

    def _why_not(self, ask: Ask, gpu_type: str, barred: frozenset[str]) -> Verdict:
        state = self._state
        if (ripe_ms := self._finder.next_reclaim_ms) is not None:
            self._plan.revisit_at(ripe_ms)
        if state.account(ask.team, gpu_type).excess_later(ask.total_gpus):
            return Verdict(Obstacle.TEAM_LIMIT)
        if barred is not ask.barred and choose_nodes(state, ask, nodes_with_room(state, ask, gpu_type, ())):
            return Verdict(Obstacle.HELD, (state.holds[gpu_type].demand.id,))
        return Verdict(Obstacle.CAPACITY if ripe_ms is None else Obstacle.MIN_RUNTIME)

    def _consider_hold(self, demand: Demand, verdict: Verdict) -> None:
        state, ask = self._state, demand.ask
        due_ms = demand.submitted_ms + state.rules.hold_after_ms
        if due_ms > self._now_ms:
            self._plan.revisit_at(due_ms)
            return
        for gpu_type, own in state.holds.items():
            if own.demand.ask == ask:
                if self._now_ms < self._stale_ms(own) and not _is_limit(verdict):
                    return
                del state.holds[gpu_type]
                self._moves.room_was_released = True
                break
        for gpu_type in state.types_for(ask):
            rival = state.holds.get(gpu_type)
            if rival is not None and rival.demand.ask.priority >= ask.priority:
                continue
            if state.account(ask.team, gpu_type).excess_later(ask.total_gpus):
                continue
            if hold := choose_hold(state, demand, gpu_type, self._now_ms):
                state.holds[gpu_type], self._known = hold, {}
                return


def _alone(demand: Demand) -> Turn:
    """A single line has nothing to be ordered against."""
    return 0, 0, 0, 0, demand


def _is_limit(verdict: Verdict) -> bool:
    return verdict.obstacle is Obstacle.TEAM_LIMIT
