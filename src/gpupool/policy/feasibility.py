"""Whether work could ever start, however long it waited."""

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.specs.pool import Guarantee
from gpupool.domain.units import count_of, format_memory
from gpupool.policy.demand import BLOCK, Ask
from gpupool.policy.shapes import shapes_of
from gpupool.policy.space import Room, Space, covers
from gpupool.policy.state import PoolState


def check_fits_shared(state: PoolState, ask: Ask) -> None:
    """Raises the reason if the ask would not fit an empty pool. Nodes that are down count: they return."""
    gpu_types = state.types_for(ask)
    if not gpu_types:
        hint = did_you_mean(ask.gpu_type or "", state.indexes)
        raise InvalidInput(f"this pool has no GPUs of type '{ask.gpu_type}'.{hint}", ("gpus",))
    refusals = [_refusal(state, ask, gpu_type) for gpu_type in gpu_types]
    if all(refusals):
        reasons = "; ".join(dict.fromkeys(refusal.message for refusal in refusals if refusal))
        raise InvalidInput(f"it can never fit: {reasons}", refusals[0].field if refusals[0] else ())


def check_fits_block(state: PoolState, ask: Ask, guarantee: Guarantee) -> None:
    """Judged by the nodes, not the blocks, which may be on the move."""
    name = f"guarantee '{ask.guarantee}'"
    if ask.nodes > 1 or ask.gpus > guarantee.block:
        raise InvalidInput(
            f"it needs {_describe(ask)}, which is wider than the blocks of {name} "
            f"({count_of(guarantee.block, 'GPU')} on one node). Ask for less, or raise its `block`",
            ("nodes",) if ask.nodes > 1 else ("gpus",),
        )
    if ask.gpus == 0:
        raise InvalidInput("work without GPUs has no use for a guarantee. Leave it out", ("guarantee",))
    for space in state.nodes.values():
        if guarantee.gpu_type in (None, space.gpu_type):
            if ask.gpu_type not in (None, space.gpu_type):
                raise InvalidInput(f"{name} holds {space.gpu_type} GPUs, not {ask.gpu_type}", ("gpus",))
            block = space.need_of(Ask("", BLOCK, guarantee.block))
            if not covers(block, space.need_of(ask)):
                raise _short_of(block, space.need_of(ask), f"a block of {name} has")


def _refusal(state: PoolState, ask: Ask, gpu_type: str) -> InvalidInput | None:
    limit = state.rules.limit(ask.team, gpu_type)
    if limit is not None and ask.total_gpus > limit:
        cause = f"it needs {count_of(ask.total_gpus, 'GPU')}, and team '{ask.team}' has a limit of {limit}"
        return InvalidInput(f"{cause} ({gpu_type})", ("gpus",))
    fitting = 0
    largest: tuple[Room, Space] | None = None
    for space, room, nodes in shapes_of(state, gpu_type):
        if not space.is_spared_from(ask):
            fitting += nodes * covers(room, space.need_of(ask))
            if fitting >= ask.nodes:
                return None
            if largest is None or room > largest[0]:
                largest = room, space
    if fitting or largest is None:
        has_spares = any(space.is_spared_from(ask) for space in state.nodes.values())
        return InvalidInput(
            f"it needs {_describe(ask)}, and only {count_of(fitting, f'{gpu_type} node')} "
            f"can offer that outside guarantees{' and spares' if has_spares else ''}",
            ("nodes",),
        )
    room, space = largest
    whose = f"{'' if room == space.capacity else 'outside guarantees '}the largest {gpu_type} node has"
    return _short_of(room, space.need_of(ask), whose)


def _short_of(room: Room, need: Room, whose: str) -> InvalidInput:
    if need[0] > room[0]:
        return InvalidInput(
            f"it needs {count_of(need[0], 'GPU')} on one node, and {whose} {room[0]}", ("gpus",)
        )
    if need[1] > room[1]:
        return InvalidInput(f"it needs {need[1] / 1000:g} CPUs, and {whose} {room[1] / 1000:g}", ("cpus",))
    needed, offered = format_memory(need[2]), format_memory(room[2])
    return InvalidInput(f"it needs {needed} of memory, and {whose} {offered}", ("memory",))


def _describe(ask: Ask) -> str:
    gpus = count_of(ask.gpus, "GPU")
    return gpus if ask.nodes == 1 else f"{ask.nodes} nodes with {gpus} each"


def most_at_once(state: PoolState, ask: Ask) -> int:
    """How many replicas of at least one GPU an otherwise empty pool would hold outside guarantees."""
    count = 0
    for gpu_type in state.types_for(ask):
        shared = sum(room[0] // ask.gpus * nodes for _, room, nodes in shapes_of(state, gpu_type))
        limit = state.rules.limit(ask.team, gpu_type)
        count += shared if limit is None else min(shared, limit // ask.gpus)
    return count


def likeliest_type(state: PoolState, ask: Ask) -> str:
    """Of the types that it fits: one where its team has quota left, then the one with most GPUs free."""

    def promise(gpu_type: str) -> tuple[bool, int]:
        account = state.account(ask.team, gpu_type)
        return account.active_gpus + ask.total_gpus <= account.quota, state.indexes[gpu_type].free_gpus

    return max((one for one in state.types_for(ask) if _refusal(state, ask, one) is None), key=promise)
