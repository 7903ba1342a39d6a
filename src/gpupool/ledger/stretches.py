"""Cuts time wherever something begins or ends."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence


def stretches(periods: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int, list[int]]]:
    """Each stretch in which some periods hold, with their positions in order. The list is reused."""
    edges = [(first_ms, False, position) for position, (first_ms, _) in enumerate(periods)]
    edges += [(last_ms, True, position) for position, (_, last_ms) in enumerate(periods)]
    edges.sort()
    current: list[int] = []
    previous_ms = 0
    for at_ms, closes, position in edges:
        if current and at_ms > previous_ms:
            yield previous_ms, at_ms, current
        previous_ms = at_ms
        if closes:
            del current[bisect_left(current, position)]
        else:
            insort(current, position)
