"""Finds the nodes with room without looking at the full ones."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import chain


class NodeIndex:
    """The open nodes of one GPU type, by how many GPUs they have free."""

    __slots__ = ("_free", "by_free_gpus", "free_gpus")

    def __init__(self) -> None:
        self.by_free_gpus: list[list[str]] = []
        self.free_gpus = 0
        self._free: dict[str, int] = {}

    def file(self, node: str, free_gpus: int) -> None:
        before = self._free.get(node)
        if before == free_gpus:
            return
        if before is not None:
            names = self.by_free_gpus[before]
            del names[bisect_left(names, node)]
            self.free_gpus -= before
        while len(self.by_free_gpus) <= free_gpus:
            self.by_free_gpus.append([])
        insort(self.by_free_gpus[free_gpus], node)
        self._free[node] = free_gpus
        self.free_gpus += free_gpus

    def drop(self, node: str) -> None:
        if (free_gpus := self._free.pop(node, None)) is not None:
            names = self.by_free_gpus[free_gpus]
            del names[bisect_left(names, node)]
            self.free_gpus -= free_gpus

    def fullest_first(self, at_least: int) -> Iterator[str]:
        return chain.from_iterable(self.by_free_gpus[at_least:])

    def count_with(self, at_least: int) -> int:
        return sum(map(len, self.by_free_gpus[at_least:]))
