"""What is due to happen in a replay."""

from collections.abc import Callable
from heapq import heappush
from itertools import count

Happening = Callable[[int, int], None]
"""Takes the time, and a number that says what it is about."""


class Agenda:
    """Happenings of one moment come in the order in which they were added."""

    def __init__(self) -> None:
        self.heap: list[tuple[int, int, Happening, int]] = []
        self._order = count()

    def add(self, at_ms: int, happening: Happening, about: int = 0) -> None:
        heappush(self.heap, (at_ms, next(self._order), happening, about))
