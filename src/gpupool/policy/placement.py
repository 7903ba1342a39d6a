"""Rules 1 and 4: which of the places with room to use."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

from gpupool.policy.demand import BLOCK, Ask
from gpupool.policy.space import Space
from gpupool.policy.state import PoolState


def nodes_with_room(state: PoolState, ask: Ask, gpu_type: str, barred: Container[str]) -> Iterator[Space]:
    """Fullest first, which keeps whole nodes free. One empty node is enough for work that needs one."""
    index = state.indexes[gpu_type]
    for name in index.fullest_first(ask.gpus):
        space = state.nodes[name]
        if name not in barred and space.has_room_now(ask) and space.admits(ask):
            yield space
            if ask.nodes == 1 and not space.tenants and space.free_gpus == len(index.by_free_gpus) - 1:
                return


def choose_nodes(state: PoolState, ask: Ask, fullest_first: Iterable[Space]) -> list[Space] | None:
    """All the nodes that the ask needs, or none."""
    if ask.nodes > 1:
        return _closest_together(list(fullest_first), ask.nodes)
    if ask.siblings is not None and ask.siblings in state.sibling_nodes:
        siblings = state.sibling_nodes[ask.siblings]
        chosen = min(fullest_first, key=lambda space: _crowding(space, siblings), default=None)
    else:
        chosen = next(iter(fullest_first), None)
    return None if chosen is None else [chosen]


def choose_block(state: PoolState, ask: Ask) -> Space | None:
    siblings: Mapping[str, int] = state.sibling_nodes.get(ask.siblings or "", {})
    with_room = [
        (siblings.get(block.node, 0), block.free_gpus, block_id, block)
        for block_id, block in state.blocks[ask.guarantee or ""].items()
        if ask.gpu_type in (None, block.gpu_type) and state.nodes[block.node].is_open
        if block.has_room_now(ask)
    ]
    return min(with_room)[-1] if with_room and ask.nodes == 1 else None


def lone_node_of(state: PoolState, ask: Ask) -> frozenset[str]:
    """The node that has all of a guarantee's blocks so far. Another block evicts elsewhere first."""
    nodes: Mapping[str, int] = state.sibling_nodes.get(ask.siblings or "", {})
    return frozenset(nodes if ask.priority == BLOCK and len(nodes) == 1 else ())


def _crowding(space: Space, siblings: Mapping[str, int]) -> tuple[bool, bool, int]:
    """Never all on one node; past that, spread without breaking into a whole node."""
    all_on_one_node = len(siblings) == 1 and space.node in siblings
    return all_on_one_node, space.free_gpus == len(space.whole.gpus), siblings.get(space.node, 0)


def _closest_together(fullest_first: list[Space], count: int) -> list[Space] | None:
    if len(fullest_first) < count:
        return None
    by_switch: defaultdict[str, list[Space]] = defaultdict(list)
    for space in fullest_first:
        by_switch[space.switch].append(space)
    groups = sorted(by_switch.values(), key=lambda group: (len(group), group[0].switch))
    chosen: list[Space] = []
    while (missing := count - len(chosen)) > 0:
        # The smallest switch that finishes the gang; failing that, the largest.
        position = next((at for at, group in enumerate(groups) if len(group) >= missing), -1)
        chosen += groups.pop(position)[:missing]
    return sorted(chosen, key=lambda space: space.node)
