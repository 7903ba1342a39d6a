"""Rule 8: why a demand waits, as a code and in words. Worded on request, so decisions stay cheap."""

from collections.abc import Callable

from gpupool.domain.errors import InvalidInput
from gpupool.domain.units import count_of, format_duration
from gpupool.policy.demand import Ask
from gpupool.policy.feasibility import check_fits_shared
from gpupool.policy.plan import Obstacle, Verdict
from gpupool.policy.state import PoolState

Worded = dict[Ask, tuple[Obstacle, str]]
"""What one listing has said so far. Equal asks wait for the same reason."""


def explain(
    state: PoolState, demand_id: str, name_of: Callable[[str], str], worded: Worded | None = None
) -> tuple[Obstacle, str]:
    """`name_of` gives the name that people know a demand by."""
    if demand_id in state.claims:
        nodes = ", ".join(placement.node for placement in state.holdings[demand_id].placements[:4])
        return Obstacle.EVICTING, f"its GPUs on {nodes} are being cleared for it"
    ask = state.queue.demands[demand_id].ask
    if worded is None:
        return _explain_ask(state, ask, name_of)
    return worded.get(ask) or worded.setdefault(ask, _explain_ask(state, ask, name_of))


def _explain_ask(state: PoolState, ask: Ask, name_of: Callable[[str], str]) -> tuple[Obstacle, str]:
    verdict = state.verdicts.get(ask, Verdict(Obstacle.QUEUED))
    if ask.guarantee is None and verdict.obstacle is not Obstacle.QUEUED:
        try:
            check_fits_shared(state, ask)
        except InvalidInput as refusal:
            return Obstacle.NEVER_FITS, f"the pool has changed, and now {refusal.message}"
    return verdict.obstacle, _words(state, ask, verdict, name_of)


def _words(state: PoolState, ask: Ask, verdict: Verdict, name_of: Callable[[str], str]) -> str:
    others = ", ".join(name_of(other) for other in verdict.others[:5])
    match verdict.obstacle:
        case Obstacle.QUEUED:
            return "the scheduler has not seen it yet"
        case Obstacle.CLUSTER_QUEUE if others:
            return f"it evicts {others} once the cluster has found that no limit holds it back"
        case Obstacle.CLUSTER_QUEUE:
            return "there is room for it, and the cluster decides when it starts"
        case Obstacle.TEAM_LIMIT:
            return f"team {ask.team} would be over its limit"
        case Obstacle.HELD:
            return f"the free GPUs are held for {others}, which has waited too long"
        case Obstacle.GUARANTEE_MOVING:
            return f"room is being made for guarantee {ask.guarantee}"
        case Obstacle.OBSERVE_MODE:
            return f"it would evict {others}, but eviction is in observe mode"
        case Obstacle.MIN_RUNTIME:
            runtime = format_duration(state.rules.min_runtime_ms)
            return (
                f"{_shortfall(state, ask)}; borrowed ones can be reclaimed once they have run for {runtime}"
            )
        case _:
            return _shortfall(state, ask)


def _shortfall(state: PoolState, ask: Ask) -> str:
    gpu_types = state.types_for(ask)
    spares = (state.nodes[name] for name in state.spares)
    closed = [one for one in spares if one.gpu_type in gpu_types and one.is_spared_from(ask)]
    free = sum(state.indexes[one].free_gpus for one in gpu_types) - sum(one.free_gpus for one in closed)
    aside = " outside the spares, which take only low priority" if closed else ""
    needed = count_of(ask.gpus, f"{ask.gpu_type} GPU" if ask.gpu_type else "GPU")
    if ask.nodes > 1:
        needed += f" on each of {ask.nodes} nodes"
    full = f"guarantee {ask.guarantee} is full; " if state.blocks.get(ask.guarantee or "") else ""
    if free < ask.total_gpus:
        return f"{full}needs {needed}, and {free or 'none'} {'is' if free <= 1 else 'are'} free{aside}"
    return f"{full}needs {needed}; {free} are free{aside}, but not together with enough CPUs and memory"
