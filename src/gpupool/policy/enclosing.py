"""A new block goes around its guarantee's spilled replicas, where it would otherwise have to evict."""

from typing import NamedTuple

from gpupool.domain.node import Placement
from gpupool.policy.demand import RUNNING, Ask, Holding
from gpupool.policy.space import Room, Space, covers, with_freed
from gpupool.policy.state import PoolState


class Enclosure(NamedTuple):
    gpu_type: str
    placement: Placement
    replicas: list[Holding]


def is_replica_of(block: Ask, other: Ask) -> bool:
    """Whether it is a replica that names the block's guarantee."""
    return other.siblings is not None and other.guarantee == block.guarantee


def find_enclosure(state: PoolState, block: Ask) -> Enclosure | None:
    """On the node with the fewest of the guarantee's blocks."""
    blocks_on = state.sibling_nodes.get(block.siblings or "", {})
    with_replicas = {name for nodes in state.sibling_nodes.values() for name in nodes}
    for name in sorted(with_replicas, key=lambda name: (blocks_on.get(name, 0), name)):
        space = state.nodes[name]
        is_usable = space.is_open and space.admits(block) and block.gpu_type in (None, space.gpu_type)
        if is_usable and (enclosure := _on_node(state, space, block)):
            return enclosure
    return None


def _on_node(state: PoolState, space: Space, block: Ask) -> Enclosure | None:
    need = space.need_of(block)
    # Those in blocks are the blocks' tenants, not the node's.
    tenants = (state.holdings[one] for one in space.tenants)
    spilled = [one for one in tenants if _may_stay(block, one)]
    replicas: list[Holding] = []
    taken: Room = 0, 0, 0
    for one in sorted(spilled, key=lambda one: (-one.demand.ask.gpus, one.demand.id)):
        if covers(need, more := with_freed(taken, one.placements[0])):
            replicas.append(one)
            taken = more
    gpus, millicpus, memory_mib = (whole - part for whole, part in zip(need, taken, strict=True))
    rest = block._replace(gpus=gpus, millicpus=millicpus, memory_mib=memory_mib)
    if not replicas or not space.has_room_now(rest):
        return None
    indices = [*space.carve(rest).gpus, *(index for one in replicas for index in one.placements[0].gpus)]
    return Enclosure(space.gpu_type, Placement(space.node, tuple(sorted(indices)), *need[1:]), replicas)


def _may_stay(block: Ask, tenant: Holding) -> bool:
    ask = tenant.demand.ask
    return (
        tenant.phase is RUNNING
        and ask.priority < block.priority
        and ask.gpus > 0
        and is_replica_of(block, ask)
    )
