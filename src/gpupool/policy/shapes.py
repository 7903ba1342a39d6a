"""The managed nodes as they would be with only guarantees on them. Thousands come in a few shapes."""

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from gpupool.policy.demand import BLOCK
from gpupool.policy.space import Room, Space, with_freed

if TYPE_CHECKING:
    from gpupool.policy.state import PoolState


class Shape(NamedTuple):
    example: Space
    room: Room
    """Outside guarantees."""
    nodes: int


def shapes_of(state: "PoolState", gpu_type: str) -> list[Shape]:
    if gpu_type not in state.shapes:
        examples: dict[tuple[Room, Room, bool], Space] = {}
        counts: Counter[tuple[Room, Room, bool]] = Counter()
        for space in state.nodes.values():
            if space.gpu_type == gpu_type and space.is_managed:
                key = _outside_guarantees(state, space), space.capacity, space.is_spare
                examples.setdefault(key, space)
                counts[key] += 1
        state.shapes[gpu_type] = [Shape(examples[key], key[0], nodes) for key, nodes in counts.items()]
    return state.shapes[gpu_type]


def _outside_guarantees(state: "PoolState", space: Space) -> Room:
    room = space.capacity
    for tenant, placement in space.tenants.items():
        if state.holdings[tenant].demand.ask.priority == BLOCK:
            room = with_freed(room, placement, -1)
    return room
