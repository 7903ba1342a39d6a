"""A submission is answered once the loop has looked at it, except in a burst, which would crawl that way."""

import threading
import time
from collections.abc import Callable

PATIENT_SUBMISSIONS = 16
_GAP_S = 0.5
"""A longer one ends a burst."""
_LOOK_EVERY_S = 0.2


class Bursts:
    def __init__(self, settle: Callable[[], None], wake: Callable[[], None]) -> None:
        self._settle = settle
        self._wake = wake
        self._lock = threading.Lock()
        self._length = 0
        self._last_s = 0.0
        self._is_look_due = False

    def follow_submission(self) -> None:
        with self._lock:
            self._length = self._length + 1 if time.monotonic() - self._last_s < _GAP_S else 1
            self._last_s, is_burst = time.monotonic(), self._length > PATIENT_SUBMISSIONS
            if is_burst and not self._is_look_due:
                self._is_look_due = True
                threading.Timer(_LOOK_EVERY_S, self._look).start()
        if not is_burst:
            self._settle()
            self._last_s = time.monotonic()

    def _look(self) -> None:
        self._is_look_due = False
        self._wake()
