"""A full pool with a backlog, built from a seed and left as the policy itself would leave it."""

import random
from uuid import UUID

from gpupool.domain.node import Node
from gpupool.domain.priority import Priority
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import DAY_MS, HOUR_MS
from gpupool.policy.decide import decide
from gpupool.policy.demand import Ask, Demand
from gpupool.policy.rules import Rules
from gpupool.policy.state import PoolState

NODE_GPUS = 8
NOW_MS = 2 * DAY_MS
TEAMS = [f"team{number:02}" for number in range(20)]

_QUIET_TEAMS, _BUSY_TEAMS = TEAMS[:6], TEAMS[6:]
_NODES_A_SWITCH = 32
# Most jobs are small, and most GPUs go to the few large ones.
_ODDS_BY_GPUS = {1: 600, 2: 100, 4: 80, 8: 160, 16: 30, 32: 15, 64: 10, 128: 5}
_TIME_LIMITS_MS = (None, 4 * HOUR_MS, DAY_MS, 3 * DAY_MS)
_LOW, _NORMAL, _HIGH = (priority.level for priority in (Priority.LOW, Priority.NORMAL, Priority.HIGH))


def ask_for(team: str, priority: int, gpus: int, time_limit_ms: int | None = None) -> Ask:
    return Ask(team, priority, min(gpus, NODE_GPUS), -(-gpus // NODE_GPUS), time_limit_ms=time_limit_ms)


def make_nodes(count: int) -> list[Node]:
    def node(number: int) -> Node:
        gpu_ids = tuple(f"GPU-{UUID(int=number * NODE_GPUS + index)}" for index in range(NODE_GPUS))
        switch = f"switch{number // _NODES_A_SWITCH}"
        return Node(f"node{number:04}", "h100", gpu_ids, 192_000, 2**21, switch=switch)

    return [node(number) for number in range(count)]


def quota_for(nodes: int) -> int:
    return nodes * NODE_GPUS // len(TEAMS)


def running_asks(chance: random.Random, gpus: int, quota: int) -> list[Ask]:
    """Quiet teams run all priorities within their quotas. Busy teams borrow the rest."""
    work = [
        ask for team in _QUIET_TEAMS for ask in _work(chance, team, quota * 3 // 4, [_LOW, _NORMAL, _HIGH])
    ]
    share = (gpus - sum(ask.total_gpus for ask in work)) // len(_BUSY_TEAMS)
    work += [ask for team in _BUSY_TEAMS for ask in _work(chance, team, share, [_NORMAL] * 4 + [_HIGH])]
    chance.shuffle(work)
    return work


def waiting_ask(chance: random.Random) -> Ask:
    return _any_ask(chance, chance.choice(_BUSY_TEAMS), [_LOW, _NORMAL, _NORMAL])


def busy_pool(nodes: int, waiting: int) -> PoolState:
    chance, quota = random.Random(0), quota_for(nodes)
    state, work = _empty_pool(nodes, quota), running_asks(chance, nodes * NODE_GPUS, quota)
    for number, ask in enumerate(work):
        at_ms = NOW_MS - 4 * HOUR_MS + number * 3 * HOUR_MS // len(work)
        state.enqueue(Demand(f"running{number}", ask, at_ms))
        decide(state, at_ms)
    for number in range(waiting):
        state.enqueue(Demand(f"waiting{number}", waiting_ask(chance), NOW_MS - chance.randrange(HOUR_MS)))
    _settle(state)
    return state


def _empty_pool(nodes: int, quota: int) -> PoolState:
    spec = PoolSpec.model_validate({"teams": {team: {"quota": quota} for team in TEAMS}})
    state = PoolState(Rules.of(spec))
    for node in make_nodes(nodes):
        state.set_node(node)
    return state


def _any_ask(chance: random.Random, team: str, priorities: list[int]) -> Ask:
    (gpus,) = chance.choices(list(_ODDS_BY_GPUS), list(_ODDS_BY_GPUS.values()))
    return ask_for(team, chance.choice(priorities), gpus, chance.choice(_TIME_LIMITS_MS))


def _work(chance: random.Random, team: str, gpus: int, priorities: list[int]) -> list[Ask]:
    asks = []
    while gpus:
        if (ask := _any_ask(chance, team, priorities)).total_gpus <= gpus:
            asks.append(ask)
            gpus -= ask.total_gpus
    return asks


def _settle(state: PoolState) -> None:
    """Victims leave at once, until a decision finds nothing to do."""
    while decide(state, NOW_MS).steps:
        for victim in sorted(state.stopping):
            demand = state.remove(victim, NOW_MS)
            state.enqueue(demand._replace(ask=demand.ask._replace(has_given_way=True)))
