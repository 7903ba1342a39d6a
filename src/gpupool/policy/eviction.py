"""Rule 6: which victims to take."""

from collections.abc import Container, Iterator, Set
from copy import copy
from itertools import tee
from typing import NamedTuple

from gpupool.domain.units import HOUR_MS
from gpupool.policy.demand import BLOCK, CLAIMED, SERVING, Ask, Demand, Holding
from gpupool.policy.enclosing import is_replica_of
from gpupool.policy.leaving import would_hurry
from gpupool.policy.placement import choose_nodes, nodes_with_room
from gpupool.policy.plan import Ground
from gpupool.policy.quota import NO_RUNS
from gpupool.policy.space import Room, Space, covers, with_freed
from gpupool.policy.standing import Standing, ground_for
from gpupool.policy.state import PoolState

MAX_LOST_MS = HOUR_MS


def loss_of(holding: Holding, now_ms: int) -> int:
    """GPU-milliseconds of work that evicting it would throw away."""
    if holding.phase is CLAIMED:
        return 0
    ask = holding.demand.ask
    unsaved_ms = max(0, now_ms - max(holding.since_ms, holding.checkpoint_ms or 0))
    # A plain Slurm job has no grace in which to save, and another's pod does not come back: all is lost.
    can_resume = ask.grace_ms and not ask.resistance
    return ask.total_gpus * ((min(unsaved_ms, MAX_LOST_MS) if can_resume else unsaved_ms) + ask.restart_ms)


class Victim(NamedTuple):
    holding: Holding
    ground: Ground

    @property
    def is_last_resort(self) -> bool:
        """The eviction would end it for good."""
        return bool(self.holding.demand.ask.resistance) and self.holding.phase is not CLAIMED


class Clearance(NamedTuple):
    """With these victims gone, and the runs that are already stopping, the newcomer fits on these nodes."""

    gpu_type: str
    victims: list[Victim]
    nodes: list[Space]
    cost: tuple[int, int]
    """The highest priority among the victims, where a last resort is above all, and their loss."""

    def harm_for(self, block: Ask) -> tuple[bool, bool]:
        """Whether it ends work for good, and whether it takes a replica that the block is meant for."""
        running = (one.holding for one in self.victims if one.holding.phase is not CLAIMED)
        takes_own = any(is_replica_of(block, one.demand.ask) for one in running)
        return any(victim.is_last_resort for victim in self.victims), takes_own


_Lineup = tuple[Iterator[Victim], list[Holding]]
"""Whom one kind of newcomer may evict, as far as any has looked, and whom not yet. Searches take copies."""


class VictimFinder:
    """Lives for one decision, so that runs are sorted by loss once however many newcomers there are."""

    def __init__(self, state: PoolState, now_ms: int) -> None:
        self._state = state
        self._now_ms = now_ms
        self._by_loss: dict[tuple[str, int], tuple[Set[str], list[Holding]]] = {}
        self._version = -1
        self._lineups: dict[tuple[object, ...], _Lineup] = {}
        self._failures: dict[tuple[object, ...], int | None] = {}
        """Like the lineups, they hold while no holding changes."""
        self._leaving: Set[str] = NO_RUNS
        self._emptying: list[Space] = []
        """The nodes of those runs."""
        self.next_reclaim_ms: int | None = None
        """When the last search would succeed, if it failed only for `min_runtime`."""

    def find(
        self, demand: Demand, newcomer: Standing, gpu_type: str, barred: frozenset[str]
    ) -> Clearance | None:
        """For a demand that has no free room outside `barred`."""
        self.next_reclaim_ms = None
        if self.is_hopeless(newcomer, gpu_type):
            return None
        return self._search(demand, newcomer, gpu_type, barred)

    def is_hopeless(self, newcomer: Standing, gpu_type: str) -> bool:
        """Neither evictions nor the runs that are leaving would give it more than is free now."""
        state = self._state
        if not newcomer.ask.evicts:
            return True
        if state.stopping:
            return state.reach.rules_out(newcomer, gpu_type)
        for level in _levels_below(newcomer):
            if state.evictable[gpu_type, level]:
                return state.reach.rules_out(newcomer, gpu_type)
        return True

    def note_entered(self, holding: Holding) -> None:
        self._by_loss.pop((holding.gpu_type, holding.demand.ask.priority), None)

    def _search(
        self, demand: Demand, newcomer: Standing, gpu_type: str, barred: frozenset[str]
    ) -> Clearance | None:
        ask = demand.ask
        self._catch_up()
        whose = ask.guarantee if ask.priority == BLOCK else ask.team
        rights = gpu_type, whose, ask.priority, ask.has_given_way, newcomer.inside_quota
        needs = rights, ask.gpus, ask.nodes, ask.millicpus, ask.memory_mib, ask.was_set_back, barred
        if needs in self._failures:
            self.next_reclaim_ms = self._failures[needs]
            return None
        if rights not in self._lineups:
            too_young: list[Holding] = []
            self._lineups[rights] = tee(self._candidates(newcomer, gpu_type, too_young), 1)[0], too_young
        lineup, too_young = self._lineups[rights]
        trial, candidates = _Trial(self._state, ask, gpu_type, barred, self._emptying), copy(lineup)
        chosen: list[Victim] = []
        while not trial.fits:
            if (victim := next(candidates, None)) is None:
                self.next_reclaim_ms = self._failures[needs] = self._when_it_would_fit(trial, too_young)
                return None
            trial.move(victim.holding, 1)
            chosen.append(victim)
        victims: list[Victim] = []
        for victim in reversed(chosen):
            trial.move(victim.holding, -1)
            if not trial.fits:
                trial.move(victim.holding, 1)
                victims.append(victim)
        victims.reverse()
        highest = max(
            (one.holding.demand.ask.priority + BLOCK * one.is_last_resort for one in victims), default=-1
        )
        loss = sum(loss_of(victim.holding, self._now_ms) for victim in victims)
        nodes = choose_nodes(self._state, demand.ask, trial.fullest_first()) or []
        return Clearance(gpu_type, victims, nodes, (highest, loss))

    def _catch_up(self) -> None:
        state = self._state
        if self._version != state.version:
            self._version, self._lineups, self._failures = state.version, {}, {}
            if self._leaving != state.stopping:
                self._leaving = frozenset(state.stopping)
                names = {place.node for one in state.stopping for place in state.holdings[one].placements}
                self._emptying = [state.nodes[name] for name in names]

    def _candidates(self, newcomer: Standing, gpu_type: str, too_young: list[Holding]) -> Iterator[Victim]:
        """Lowest priority first, then least loss. Those that an eviction would end come after all others."""
        state, last_resort = self._state, []
        ripe_since_ms = self._now_ms - state.rules.min_runtime_ms
        for level in _levels_below(newcomer):
            # Only within its priority: a victim of a higher one would evict it in turn.
            production = []
            grounds: dict[tuple[object, ...], Ground | None] = {}
            for holding in self._sorted(newcomer, gpu_type, level):
                if state.holdings.get(holding.demand.id) is not holding:
                    continue
                demand = holding.demand
                team = demand.ask.team
                is_inside = state.accounts[team, holding.gpu_type].is_inside(demand)
                kind = team == newcomer.ask.team, is_inside, demand.ask.resistance
                if kind not in grounds:
                    grounds[kind] = ground_for(newcomer, Standing(demand.ask, is_inside))
                if (ground := grounds[kind]) is None:
                    continue
                if ground is Ground.QUOTA and holding.phase is CLAIMED:
                    if would_hurry(state, newcomer, holding, self._now_ms):
                        yield Victim(holding, ground)
                elif ground is Ground.QUOTA and holding.since_ms > ripe_since_ms:
                    too_young.append(holding)
                elif (victim := Victim(holding, ground)).is_last_resort:
                    last_resort.append(victim)
                elif ground is Ground.GUARANTEE and _is_production(newcomer.ask, holding):
                    production.append(victim)
                else:
                    yield victim
            yield from production
        yield from last_resort

    def _when_it_would_fit(self, trial: "_Trial", too_young: list[Holding]) -> int | None:
        for holding in sorted(too_young, key=lambda one: one.since_ms):
            trial.move(holding, 1)
            if trial.fits:
                return holding.since_ms + self._state.rules.min_runtime_ms
        return None

    def _sorted(self, newcomer: Standing, gpu_type: str, level: int) -> list[Holding]:
        """At least all that it may evict at this priority."""
        state = self._state
        if not (suspects := state.evictable[gpu_type, level]):
            return []
        priority = newcomer.ask.priority
        if level >= priority or not (newcomer.inside_quota or priority >= SERVING):
            own = state.account(newcomer.ask.team, gpu_type).active if level < priority else ()
            borrowed = (runs for one in state.accounts.values() for runs in (one.unentitled, one.past_quota))
            suspects = suspects & set(own).union(*borrowed)
        known, holdings = self._by_loss.get((gpu_type, level), (NO_RUNS, []))
        if not suspects <= known:
            known = suspects | (known & state.evictable[gpu_type, level])
            holdings = [state.holdings[held] for held in known]
            if not state.rules.places:
                holdings = [one for one in holdings if _is_on_a_managed_node(state, one)]
            # Among equal losses the youngest goes.
            holdings.sort(key=lambda one: (-loss_of(one, self._now_ms), one.demand.rank), reverse=True)
            self._by_loss[gpu_type, level] = known, holdings
        return (
            holdings
            if len(suspects) == len(known)
            else [one for one in holdings if one.demand.id in suspects]
        )


def _is_production(block: Ask, holding: Holding) -> bool:
    """A block spares the replicas that it is meant for, but not at the cost of others' `serving` ones."""
    ask = holding.demand.ask
    is_serving = ask.siblings is not None and ask.priority == SERVING
    return holding.phase is not CLAIMED and (is_serving or is_replica_of(block, ask))


def _levels_below(newcomer: Standing) -> range:
    """The priorities that its victims can have."""
    priority = newcomer.ask.priority
    return range(SERVING if newcomer.inside_quota and priority < SERVING else priority)


def _is_on_a_managed_node(state: PoolState, holding: Holding) -> bool:
    return any(state.nodes[placement.node].is_managed for placement in holding.placements)


class _Trial:
    """The room that would be left with some runs gone. It changes nothing in the state."""

    def __init__(
        self, state: PoolState, ask: Ask, gpu_type: str, barred: Container[str], emptying: list[Space]
    ) -> None:
        self._state = state
        self._ask = ask
        self._gpu_type = gpu_type
        self._barred = barred
        self._rooms: dict[str, Room] = {}
        self._fitting = {space.node for space in nodes_with_room(state, ask, gpu_type, barred)}
        self._excess = state.account(ask.team, gpu_type).excess_later(ask.total_gpus)
        for space in emptying:
            if space.later.mask.bit_count() >= ask.gpus:
                self._set_room(space, space.later.room)

    @property
    def fits(self) -> bool:
        return len(self._fitting) >= self._ask.nodes and self._excess <= 0

    def move(self, holding: Holding, sign: int) -> None:
        """Takes a run out with 1, and puts it back with -1."""
        if holding.demand.ask.team == self._ask.team and holding.gpu_type == self._gpu_type:
            self._excess -= sign * holding.demand.ask.total_gpus
        for placement in holding.placements:
            space = self._state.nodes[placement.node]
            self._set_room(space, with_freed(self._room(space), placement, sign))

    def fullest_first(self) -> list[Space]:
        spaces = (self._state.nodes[name] for name in self._fitting)
        return sorted(spaces, key=lambda space: (self._room(space)[0], space.node))

    def _room(self, space: Space) -> Room:
        return self._rooms.get(space.node) or space.later.room

    def _set_room(self, space: Space, room: Room) -> None:
        self._rooms[space.node] = room
        # A cluster may have given one job nodes of several types.
        is_usable = space.is_open and space.gpu_type == self._gpu_type and space.node not in self._barred
        ask = self._ask
        if room[0] >= ask.gpus and is_usable and covers(room, space.need_of(ask)) and space.admits(ask):
            self._fitting.add(space.node)
        else:
            self._fitting.discard(space.node)
