"""Rule 2: priority, the team furthest under its quota, least recent use, age."""

from gpupool.policy.demand import Ask, Demand
from gpupool.policy.state import PoolState

Turn = tuple[int, float, int, int, Demand]
"""The least goes first. A demand's id breaks the last tie."""


class Order:
    """Lives for one decision, and weighs each team once for as long as no holding changes."""

    __slots__ = ("_now_ms", "_state", "_version", "_weights")

    def __init__(self, state: PoolState, now_ms: int) -> None:
        self._state = state
        self._now_ms = now_ms
        self._version = state.version
        self._weights: dict[tuple[str, str | None], tuple[float, int]] = {}

    def turn_of(self, demand: Demand) -> Turn:
        ask = demand.ask
        if self._version != self._state.version:
            self._version, self._weights = self._state.version, {}
        if (weight := self._weights.get(key := (ask.team, ask.gpu_type))) is None:
            weight = self._weights[key] = self._weigh(ask)
        return -ask.priority, weight[0], weight[1], demand.submitted_ms, demand

    def _weigh(self, ask: Ask) -> tuple[float, int]:
        state = self._state
        quota = used = 0
        for gpu_type in state.types_for(ask) if ask.team in state.rules.teams else ():
            account = state.account(ask.team, gpu_type)
            quota += account.quota
            used += min(account.active_gpus, account.quota)
        return used / quota if quota else 1.0, state.recent_use[ask.team].gpu_seconds(self._now_ms)
