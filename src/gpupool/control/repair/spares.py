"""Which nodes are the spares. A node that is out uses one up, and one that returns becomes the next."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from gpupool.control.pool import Pool
from gpupool.control.repair import comeback
from gpupool.control.repair.round import Round
from gpupool.domain.health.outage import ROUTINE_TEST
from gpupool.domain.node import NodeState
from gpupool.policy.demand import BLOCK, Ask
from gpupool.policy.plan import Obstacle
from gpupool.policy.space import Space, covers, with_freed
from gpupool.policy.state import PoolState


def choose(this: Round) -> None:
    pool = this.pool
    spares = {name for name, record in pool.node_records.items() if record.is_spare}
    if not spares and not pool.spec.health.spares:
        return
    by_type: defaultdict[str, list[str]] = defaultdict(list)
    for name, node in this.seen.items():
        if node.is_managed and name in pool.nodes:
            by_type[node.gpu_type].append(name)
    chosen: set[str] = set()
    out = _out_of_service(this)
    for gpu_type, names in by_type.items():
        serving = [name for name in names if name not in out]
        wanted = min(pool.spec.health.spares_of(gpu_type), len(names) - 1) - (len(names) - len(serving))
        wanted = 0 if _is_guarantee_short(pool, gpu_type) else max(0, wanted)
        kept = [name for name in serving if name in spares]
        if len(kept) != wanted:
            kept = _fittest(pool, kept, serving, wanted)
        chosen.update(kept)
    chosen -= _needed_by_work(pool.state, chosen)
    for name in sorted(chosen ^ spares):
        pool.save_node_record(replace(pool.record_of(name), is_spare=name in chosen))
        if name not in chosen and name in this.seen and name not in out:
            comeback.hand_over(pool, name)
            pool.announce("repair", name, "it is no longer a spare, and takes all work")


def _out_of_service(this: Round) -> set[str]:
    """A routine test gives way at once. A fault that a cap keeps in service is no use to anyone."""
    closed = {node.name for node in this.observation.nodes if node.state is not NodeState.READY}
    return closed | {name for name, repair in this.pool.repairs.items() if repair.cause != ROUTINE_TEST}


def _fittest(pool: Pool, kept: list[str], serving: list[str], wanted: int) -> list[str]:
    """Those that have least to finish become spares, and are the first to take over."""

    def burden(name: str) -> tuple[int, int]:
        tenants = pool.state.nodes[name].tenants.items()
        held = [(pool.state.holdings[one].demand.ask.priority, len(place.gpus)) for one, place in tenants]
        return sum(gpus for priority, gpus in held if priority), sum(gpus for _, gpus in held)

    if len(kept) > wanted:
        return sorted(kept, key=lambda name: (burden(name), name))[len(kept) - wanted :]
    blocks = (one for one in pool.state.holdings.values() if one.demand.ask.priority == BLOCK)
    guaranteed = {block.placements[0].node for block in blocks}
    others = sorted(set(serving) - set(kept) - guaranteed, key=lambda name: (len(name), name), reverse=True)
    return kept + sorted(others, key=burden)[: wanted - len(kept)]


def _is_guarantee_short(pool: Pool, gpu_type: str) -> bool:
    """No spare is kept while a block has no room."""
    state = pool.state
    waits = (
        ask for ask, verdict in state.verdicts.items() if verdict.obstacle is Obstacle.CAPACITY and ask.evicts
    )
    return any(ask.priority == BLOCK and ask.gpu_type in (None, gpu_type) for ask in waits)


def _needed_by_work(state: PoolState, spares: set[str]) -> set[str]:
    """Work that was accepted while there were fewer spares, and fits only with these, gets them."""
    asks = chain(state.queue.lines, (state.holdings[one].demand.ask for one in state.claims))
    shapes = {
        (ask.nodes, ask.gpus, ask.gpu_type, ask.millicpus, ask.memory_mib): ask
        for ask in (asks if spares else ())
        if ask.priority > 0 and ask.guarantee is None
    }
    needed: set[str] = set()
    for ask in shapes.values():
        lacks = (_lack(state, ask, gpu_type, spares) for gpu_type in state.types_for(ask))
        if possible := [one for one in lacks if one is not None]:
            fewest = min(possible, key=len)
            needed.update(fewest)
    return needed


def _lack(state: PoolState, ask: Ask, gpu_type: str, spares: set[str]) -> list[str] | None:
    """The spares that it cannot do without. None if they are not enough."""
    missing, usable = ask.nodes, []
    for space in _roomy(state, ask, gpu_type):
        if space.node in spares:
            usable.append(space.node)
        elif not (missing := missing - 1):
            return []
    return sorted(usable)[:missing] if len(usable) >= missing else None


def _roomy(state: PoolState, ask: Ask, gpu_type: str) -> Iterator[Space]:
    """Those that would have room for it with nothing on them but guarantees."""
    for space in state.nodes.values():
        if space.gpu_type == gpu_type and space.is_managed:
            room = space.capacity
            for tenant, placement in space.tenants.items():
                if state.holdings[tenant].demand.ask.priority == BLOCK:
                    room = with_freed(room, placement, -1)
            if covers(room, space.need_of(ask)):
                yield space
