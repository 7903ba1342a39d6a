"""Slurm tells nobody of changes, so it is polled: often while something is under way, else seldom."""

import threading
import time
from collections.abc import Callable

_BUSY_S = 0.15
_IDLE_S = 1.5
_BUSY_FOR_S = 4.0
# A long queue is dear for slurmctld to list.
_PAUSE_PER_COST = 3


class Ticker:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._changed = threading.Condition()
        self._looked_at = time.monotonic()
        self._cost_s = 0.0
        self._busy_until = 0.0
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="slurm-ticker", daemon=True)
        self._thread.start()

    def note_look(self, cost_s: float) -> None:
        self._looked_at, self._cost_s = time.monotonic(), cost_s

    def expect_news(self) -> None:
        with self._changed:
            self._busy_until = time.monotonic() + _BUSY_FOR_S
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_closed:
            with self._changed:
                pause_s = _BUSY_S if time.monotonic() < self._busy_until else _IDLE_S
                wait_s = self._looked_at + max(pause_s, _PAUSE_PER_COST * self._cost_s) - time.monotonic()
                if wait_s > 0 and not self._is_closed:
                    self._changed.wait(wait_s)
                    continue
            self._looked_at = time.monotonic()
            self._wake()
