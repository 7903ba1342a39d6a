"""Makes reports, one at a time and on a thread of their own, so that no page waits long for one."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

_Report = TypeVar("_Report")

_MOST_KEPT = 64
_MOST_WAITING = 16
_LIFE_FOR_COST = 100
_FREE_COST_S = 0.03
_LONGEST_LIFE_S = 300.0
"""A dearer report lives longer, and none is shown that is twice as old as this."""


@dataclass
class _Entry:
    basis: object
    done: Future[Any] | None = None
    coming: Future[Any] | None = None
    made_s: float = 0
    cost_s: float = 0


class Reckoner:
    def __init__(self, wait_for_lull: Callable[[], None]) -> None:
        self._wait_for_lull = wait_for_lull
        self._lock = threading.Lock()
        self._entries: dict[Hashable, _Entry] = {}
        self._worker = ThreadPoolExecutor(1, "console-reports")

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def result(
        self, key: Hashable, basis: object, make: Callable[[], _Report], life_s: float, wait_s: float
    ) -> _Report | None:
        """The latest that was made on this very `basis`, or None. It raises what `make` raised."""
        with self._lock:
            entry = self._entries.pop(key, None)
            entry = self._entries[key] = entry if entry and entry.basis is basis else _Entry(basis)
            for old in list(self._entries)[:-_MOST_KEPT]:
                del self._entries[old]
            age_s = time.monotonic() - entry.made_s
            if age_s > 2 * _LONGEST_LIFE_S:
                entry.done = None
            earned_s = min(_LIFE_FOR_COST * (entry.cost_s - _FREE_COST_S), _LONGEST_LIFE_S)
            is_due = entry.done is None or age_s > max(life_s, earned_s)
            if is_due and not entry.coming and self._waiting() < _MOST_WAITING:
                entry.coming = self._worker.submit(self._make, entry, make)
            coming = entry.coming
        if coming and (entry.done is None or entry.cost_s < wait_s / 8):
            wait([coming], wait_s)
        return None if (done := entry.done) is None else done.result()

    def _waiting(self) -> int:
        return sum(one.coming is not None for one in self._entries.values())

    def _make(self, entry: _Entry, make: Callable[[], object]) -> None:
        self._wait_for_lull()
        outcome: Future[object] = Future()
        began_s = time.thread_time()
        try:
            outcome.set_result(make())
        except Exception as error:
            outcome.set_exception(error)
        with self._lock:
            entry.made_s, entry.cost_s = time.monotonic(), time.thread_time() - began_s
            entry.done, entry.coming = outcome, None
