"""Rules out a hopeless search for victims without making it. In a full pool, most are hopeless."""

from collections import Counter
from collections.abc import Set
from functools import cache
from typing import TYPE_CHECKING

from gpupool.policy.demand import BLOCK, Ask, Holding
from gpupool.policy.quota import NO_RUNS
from gpupool.policy.standing import Standing, ground_for

if TYPE_CHECKING:
    from gpupool.policy.state import PoolState

_Kind = tuple[int, bool]
"""A priority, and whether the work is within quota."""
_KINDS = [(priority, inside) for priority in range(BLOCK) for inside in (False, True)]


class _Rooms:
    """What one kind of newcomer could have on each node of one type, if all runs were other teams'."""

    __slots__ = ("by_node", "nodes_by_room", "stale", "victims")

    def __init__(self, victims: Set[_Kind], nodes: set[str]) -> None:
        self.victims = victims
        self.by_node: dict[str, int] = {}
        self.nodes_by_room: Counter[int] = Counter()
        self.stale = nodes


class Reach:
    """The most GPUs that a newcomer could have on each node, ignoring CPUs, holds and `min_runtime`.

    It lasts from one decision to the next, and looks again only at the nodes that have changed.
    """

    def __init__(self, state: "PoolState") -> None:
        self._state = state
        self.changed_nodes: set[str] = set()
        self._rooms: dict[tuple[str, _Kind], _Rooms] = {}
        self._past_quota: dict[tuple[str, str], Set[str]] = {}
        self._known: dict[tuple[str, _Kind, str, bool], tuple[Counter[int], int]] = {}

    def rules_out(self, newcomer: Standing, gpu_type: str) -> bool:
        if self.changed_nodes:
            self._take_in_changes()
        ask = newcomer.ask
        key = gpu_type, (ask.priority, newcomer.inside_quota), ask.team, ask.has_given_way
        if key not in self._known:
            self._known[key] = self._with_own_team(newcomer, gpu_type)
        nodes_by_room, own_gpus = self._known[key]
        if self._state.account(ask.team, gpu_type).excess_later(ask.total_gpus) > own_gpus:
            return True
        return sum([nodes for room, nodes in nodes_by_room.items() if room >= ask.gpus]) < ask.nodes

    def _take_in_changes(self) -> None:
        """A run that enters or leaves can move its team's others across the line of the quota."""
        state, changed = self._state, self.changed_nodes
        for key, account in state.accounts.items():
            if (now := account.past_quota) is not (before := self._past_quota.get(key, NO_RUNS)):
                for crossed in filter(state.holdings.__contains__, now ^ before):
                    changed.update([placement.node for placement in state.holdings[crossed].placements])
                self._past_quota[key] = now
        for rooms in self._rooms.values():
            rooms.stale |= changed
        changed.clear()
        self._known.clear()

    def _with_own_team(self, newcomer: Standing, gpu_type: str) -> tuple[Counter[int], int]:
        """How many nodes have each amount of room, and how many of its own team's GPUs it could free."""
        state, ask = self._state, newcomer.ask
        kind = ask.priority, newcomer.inside_quota
        rooms = self._among_other_teams(gpu_type, kind)
        account = state.account(ask.team, gpu_type)
        own_victims = _victims_of(kind, ask.has_given_way, of_own_team=True)
        if account.limit is None and not self._may_have(ask.team, gpu_type, own_victims ^ rooms.victims):
            return rooms.nodes_by_room, 0
        own_gpus, extra = 0, Counter[str]()
        for holding in map(state.holdings.__getitem__, account.active):
            other = holding.demand.ask.priority, account.is_inside(holding.demand)
            if other in own_victims:
                own_gpus += holding.demand.ask.total_gpus
            if sign := (other in own_victims) - (other in rooms.victims):
                for placement in holding.placements:
                    extra[placement.node] += sign * len(placement.gpus)
        nodes_by_room = rooms.nodes_by_room.copy()
        for node in extra.keys() & rooms.by_node.keys():
            nodes_by_room[rooms.by_node[node]] -= 1
            nodes_by_room[rooms.by_node[node] + extra[node]] += 1
        return nodes_by_room, own_gpus

    def _may_have(self, team: str, gpu_type: str, kinds: Set[_Kind]) -> bool:
        account, evictable = self._state.account(team, gpu_type), self._state.evictable
        return bool(account.quota) and any(
            evictable[gpu_type, priority] and (inside or account.past_quota) for priority, inside in kinds
        )

    def _among_other_teams(self, gpu_type: str, kind: _Kind) -> _Rooms:
        state = self._state
        if (rooms := self._rooms.get((gpu_type, kind))) is None:
            victims = _victims_of(kind, has_given_way=False, of_own_team=False)
            rooms = self._rooms[gpu_type, kind] = _Rooms(victims, set(state.nodes))
        for name in rooms.stale:
            if name in rooms.by_node:
                rooms.nodes_by_room[rooms.by_node.pop(name)] -= 1
            space = state.nodes.get(name)
            if space is not None and space.is_open and space.gpu_type == gpu_type:
                room = space.later.mask.bit_count()
                for tenant, placement in space.tenants.items():
                    if self._is_victim(state.holdings[tenant], rooms.victims):
                        room += len(placement.gpus)
                rooms.by_node[name] = room
                rooms.nodes_by_room[room] += 1
        rooms.stale.clear()
        return rooms

    def _is_victim(self, holding: Holding, victims: Set[_Kind]) -> bool:
        ask = holding.demand.ask
        if not holding.is_active or (ask.priority, False) not in victims:
            return False
        return (ask.priority, True) in victims or not self._state.accounts[
            ask.team, holding.gpu_type
        ].is_inside(holding.demand)


@cache
def _victims_of(kind: _Kind, has_given_way: bool, of_own_team: bool) -> Set[_Kind]:
    newcomer = Standing(Ask("own", kind[0], 1, has_given_way=has_given_way), kind[1])
    team = "own" if of_own_team else "another"
    return frozenset(one for one in _KINDS if ground_for(newcomer, Standing(Ask(team, one[0], 1), one[1])))
