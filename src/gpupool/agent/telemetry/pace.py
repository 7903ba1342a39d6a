"""How often the GPUs are read: each second, unless that would cost too much."""

import statistics
from collections import deque

SHORTEST_S = 1.0
LONGEST_S = 30.0
CORE_SHARE = 0.008
"""The rest of 1% is for the agent itself, and for what happens only now and then."""


class Pace:
    def __init__(self) -> None:
        self._costs_s = deque([0.0, 0.0], maxlen=5)
        self._used_s: float | None = None

    @property
    def interval_s(self) -> float:
        # The median, so that a start or the delivery of a backlog slows nothing.
        return min(max(statistics.median(self._costs_s) / CORE_SHARE, SHORTEST_S), LONGEST_S)

    def note(self, used_s: float) -> None:
        """After each sample, with all the CPU time that the monitor and its probe have used."""
        if self._used_s is not None and used_s >= self._used_s:
            self._costs_s.append(used_s - self._used_s)
        self._used_s = used_s
