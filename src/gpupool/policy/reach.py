"""Rules out a hopeless search for victims without making it. In a full pool, most are hopeless."""

from collections import Counter, defaultdict
from collections.abc import Set
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from gpupool.policy.demand import BLOCK, Ask, Holding
from gpupool.policy.quota import NO_RUNS, Account
from gpupool.policy.standing import Standing, ground_for

if TYPE_CHECKING:
    from gpupool.policy.state import PoolState

_Kind = tuple[int, bool]
"""A priority, and whether the work is within quota."""
_KINDS = [(priority, inside) for priority in range(BLOCK) for inside in (False, True)]
_Newcomer = tuple[str, _Kind, str, bool]
"""Its GPU type, its kind, its team, and whether it has given way."""


class _OwnRuns(NamedTuple):
    """What difference it makes to a newcomer that some runs are its own team's."""

    version: int
    """Of the team's account."""
    gpus: int
    extra_by_node: dict[str, int]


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
        self._known: dict[_Newcomer, tuple[dict[int, int], int]] = {}
        self._own_runs: dict[_Newcomer, _OwnRuns] = {}

    def rules_out(self, newcomer: Standing, gpu_type: str) -> bool:
        if self.changed_nodes:
            self._take_in_changes()
        ask = newcomer.ask
        key = gpu_type, (ask.priority, newcomer.inside_quota), ask.team, ask.has_given_way
        if (known := self._known.get(key)) is None:
            known = self._known[key] = self._with_own_team(key)
        nodes_by_room, own_gpus = known
        if sum([nodes for room, nodes in nodes_by_room.items() if room >= ask.gpus]) < ask.nodes:
            return True
        return self._state.account(ask.team, gpu_type).excess_later(ask.total_gpus) > own_gpus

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

    def _with_own_team(self, key: _Newcomer) -> tuple[dict[int, int], int]:
        """How many nodes have each amount of room, and how many of its own team's GPUs it could free."""
        gpu_type, kind, team, has_given_way = key
        rooms, account = self._among_other_teams(gpu_type, kind), self._state.account(team, gpu_type)
        own_victims = _victims_of(kind, has_given_way, of_own_team=True)
        if account.limit is None and not self._may_have(team, gpu_type, own_victims ^ rooms.victims):
            return rooms.nodes_by_room, 0
        if (own := self._own_runs.get(key)) is None or own.version != account.version:
            own = self._own_runs[key] = self._weigh_own_runs(account, own_victims, rooms.victims)
        nodes_by_room = dict(rooms.nodes_by_room)
        for node, extra in own.extra_by_node.items():
            if (room := rooms.by_node.get(node)) is not None:
                nodes_by_room[room] -= 1
                nodes_by_room[room + extra] = nodes_by_room.get(room + extra, 0) + 1
        return nodes_by_room, own.gpus

    def _weigh_own_runs(self, account: Account, victims: Set[_Kind], if_others: Set[_Kind]) -> _OwnRuns:
        gpus, extra = 0, defaultdict[str, int](int)
        for holding in map(self._state.holdings.__getitem__, account.active):
            ask = holding.demand.ask
            other = ask.priority, account.is_inside(holding.demand)
            if is_victim := other in victims:
                gpus += ask.gpus * ask.nodes
            if sign := is_victim - (other in if_others):
                for placement in holding.placements:
                    extra[placement.node] += sign * len(placement.gpus)
        return _OwnRuns(account.version, gpus, extra)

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
