"""The GPU ids of an allocation: always as many as it held, however few of them are known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from gpupool.domain.clusters.history import Allocation
from gpupool.domain.node import Node
from gpupool.ledger.record.gpu_ids import gpu_id, is_placeholder, node_of, placeholder


def gpu_ids_of(
    allocation: Allocation, nodes: Mapping[str, Node], recorded: tuple[str, ...] = ()
) -> tuple[str, ...]:
    """What is `recorded` stays unless more is known now, since seats are forgotten and nodes leave."""
    remembered = tuple(gpu for gpu in recorded if not is_placeholder(gpu))
    seated: list[str] = []
    unseated: list[str] = []
    for name in allocation.nodes:
        if name in allocation.seats:
            seated += (gpu_id(name, index) for index in sorted(set(allocation.seats[name])))
        elif on_node := [gpu for gpu in remembered if node_of(gpu) == name]:
            seated += on_node
        else:
            unseated.append(name)
    lacking = allocation.gpus - len(seated)
    if lacking < 0 or (lacking and not unseated):
        # The count is what was billed, so seats that contradict it are not believed.
        seated, unseated, lacking = [], list(allocation.nodes), allocation.gpus
    if len(recorded) == allocation.gpus and (not seated or tuple(seated) == remembered):
        return recorded
    return (*seated, *_spread(lacking, unseated, nodes))


def _spread(gpus: int, names: Sequence[str], nodes: Mapping[str, Node]) -> list[str]:
    """Evenly, as far as each node's size allows."""
    room = {name: len(nodes[name].gpu_ids) for name in names if name in nodes}
    if sum(room.values()) < gpus:
        # So the nodes that are not on record had GPUs too, or else those that are had more.
        gone = {name: gpus for name in names if name not in nodes}
        room = room | gone if gone else dict.fromkeys(names, gpus)
    turns = (name for turn in range(gpus) for name in names if turn < room.get(name, 0))
    shares = Counter(islice(turns, gpus))
    return [placeholder(name) for name in names for _ in range(shares[name])]
