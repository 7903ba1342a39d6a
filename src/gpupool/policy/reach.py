"""Rules out a hopeless search for victims without making it. In a full pool, most are hopeless."""

from collections import Counter, defaultdict

from gpupool.policy.demand import Ask
from gpupool.policy.standing import Standing, ground_for
from gpupool.policy.state import PoolState

_ANOTHER_TEAM = "/"
"""No team can have this name."""

_Kind = tuple[int, bool]
"""A priority, and whether the work is within quota."""


class Reach:
    """The most GPUs that a newcomer could have on each node, ignoring CPUs, holds and `min_runtime`."""

    def __init__(self, state: PoolState, gpu_type: str) -> None:
        self._state = state
        self._gpu_type = gpu_type
        names = state.indexes[gpu_type].fullest_first(0)
        self._vacant = {name: state.nodes[name].later.mask.bit_count() for name in names}
        self._held: defaultdict[_Kind, Counter[str]] = defaultdict(Counter)
        self._held_by_team: defaultdict[str, defaultdict[_Kind, list[tuple[str, int]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for (held_type, priority), held in state.evictable.items():
            for demand_id in held if held_type == gpu_type else ():
                holding = state.holdings[demand_id]
                team = holding.demand.ask.team
                kind = priority, state.accounts[team, holding.gpu_type].is_inside(holding.demand)
                for placement in holding.placements:
                    self._held[kind][placement.node] += len(placement.gpus)
                    self._held_by_team[team][kind].append((placement.node, len(placement.gpus)))
        self._by_kind: dict[_Kind, tuple[dict[str, int], Counter[int]]] = {}
        self._by_team: dict[tuple[_Kind, str, bool], tuple[Counter[int], int]] = {}

    def rules_out(self, newcomer: Standing) -> bool:
        ask = newcomer.ask
        key = (ask.priority, newcomer.inside_quota), ask.team, ask.has_given_way
        if key not in self._by_team:
            self._by_team[key] = self._with_own_team(newcomer)
        nodes_by_room, own_gpus = self._by_team[key]
        if self._state.account(ask.team, self._gpu_type).excess_later(ask.total_gpus) > own_gpus:
            return True
        return sum(nodes for room, nodes in nodes_by_room.items() if room >= ask.gpus) < ask.nodes

    def _with_own_team(self, newcomer: Standing) -> tuple[Counter[int], int]:
        """How many nodes have each amount of room, and how many of its own team's GPUs it could free."""
        kind = newcomer.ask.priority, newcomer.inside_quota
        if kind not in self._by_kind:
            self._by_kind[kind] = self._among_other_teams(newcomer)
        rooms, nodes_by_room = self._by_kind[kind]
        own_gpus, extra = 0, Counter[str]()
        for other, places in self._held_by_team[newcomer.ask.team].items():
            if _may_evict(newcomer, newcomer.ask.team, other):
                own_gpus += sum(gpus for _, gpus in places)
                for node, gpus in () if _may_evict(newcomer, _ANOTHER_TEAM, other) else places:
                    extra[node] += gpus
        nodes_by_room = nodes_by_room.copy()
        for node in extra.keys() & rooms.keys():
            nodes_by_room[rooms[node]] -= 1
            nodes_by_room[rooms[node] + extra[node]] += 1
        return nodes_by_room, own_gpus

    def _among_other_teams(self, newcomer: Standing) -> tuple[dict[str, int], Counter[int]]:
        rooms = dict(self._vacant)
        for other, by_node in self._held.items():
            if _may_evict(newcomer, _ANOTHER_TEAM, other):
                for node in by_node.keys() & rooms.keys():
                    rooms[node] += by_node[node]
        return rooms, Counter(rooms.values())


def _may_evict(newcomer: Standing, team: str, kind: _Kind) -> bool:
    return ground_for(newcomer, Standing(Ask(team, kind[0], gpus=1), kind[1])) is not None
