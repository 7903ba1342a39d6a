"""When the nodes of a replay fail."""

from collections.abc import Iterator
from random import Random


def fault_times_ms(node: int, mtbf_ms: int, length_ms: int) -> Iterator[int]:
    """Each node has a seed of its own, so that pools of neighbouring sizes meet the same faults."""
    chance, at_ms = Random(node), 0
    while (at_ms := at_ms + 1 + int(chance.expovariate(1 / mtbf_ms))) < length_ms:
        yield at_ms
