"""The events after which a decision is timed. Each takes a number that varies it."""

from benchmarks.policy.busy_pool import NOW_MS, TEAMS, ask_for
from gpupool.domain.priority import Priority
from gpupool.policy.demand import Demand
from gpupool.policy.state import PoolState

GANG_GPUS = 512


def end_job(state: PoolState, number: int) -> None:
    state.remove(sorted(state.holdings)[number], NOW_MS)


def submit_job(state: PoolState, number: int) -> None:
    ask = ask_for(TEAMS[-1 - number], Priority.NORMAL.level, 1)
    state.enqueue(Demand("newcomer", ask, NOW_MS))


def submit_gang(state: PoolState, number: int) -> None:
    # No lower priority may evict that much in the smaller pool, where it is far beyond any team's quota.
    ask = ask_for(TEAMS[number], Priority.SERVING.level, GANG_GPUS)
    state.enqueue(Demand("newcomer", ask, NOW_MS))
