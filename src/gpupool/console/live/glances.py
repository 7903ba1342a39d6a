"""Looks at the whole pool, which all open pages share for a moment."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

_Seen = TypeVar("_Seen")

_SHORTEST_LIFE_S = 0.4
_LIFE_FOR_COST = 10
"""So that no look takes more than a tenth of a core."""


class Glances:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._spent = threading.local()
        self._seen: dict[Hashable, tuple[float, Any]] = {}

    def at(self, key: Hashable, look: Callable[[], _Seen]) -> _Seen:
        with self._lock:
            now_s = time.monotonic()
            self._seen = {name: kept for name, kept in self._seen.items() if kept[0] > now_s}
            if key not in self._seen:
                began_s, seen = time.thread_time(), look()
                cost_s = time.thread_time() - began_s
                self._spent.seconds = getattr(self._spent, "seconds", 0) + cost_s
                life_s = max(_SHORTEST_LIFE_S, _LIFE_FOR_COST * cost_s)
                self._seen[key] = time.monotonic() + life_s, seen
            found: _Seen = self._seen[key][1]
            return found

    def own_time_s(self) -> float:
        """This thread's processor time, without the looks that it took for everyone."""
        return time.thread_time() - getattr(self._spent, "seconds", 0)

    def forget(self) -> None:
        """After a change of someone's own, which their next page must show."""
        with self._lock:
            self._seen = {}
