"""Calls that the loop does not wait for. Each subject has at most one under way."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from gpupool.domain.errors import PoolError

_RETRY_S = 1.0

_log = logging.getLogger(__name__)


class Errands:
    """One that fails is not repeated here: whoever wants it done asks again."""

    def __init__(
        self, name: str, threads: int, on_done: Callable[[str], None] = lambda subject: None
    ) -> None:
        self._threads = ThreadPoolExecutor(threads, name)
        self._on_done = on_done
        self._lock = threading.Lock()
        self._busy: set[str] = set()
        self._failures: dict[str, tuple[float, str]] = {}
        self._is_closed = False

    def run(self, subject: str, errand: Callable[[], None]) -> None:
        with self._lock:
            is_pausing = time.monotonic() < self._failures.get(subject, (0, ""))[0] + _RETRY_S
            if not (self._is_closed or is_pausing or subject in self._busy):
                self._busy.add(subject)
                self._threads.submit(self._do, subject, errand)

    def problems(self) -> list[str]:
        """Of those that failed lately."""
        with self._lock:
            since_s = time.monotonic() - 5 * _RETRY_S
            self._failures = {key: one for key, one in self._failures.items() if one[0] > since_s}
            return sorted({problem for _, problem in self._failures.values()})[:3]

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._threads.shutdown(cancel_futures=True)

    def _do(self, subject: str, errand: Callable[[], None]) -> None:
        problem = None
        try:
            errand()
        except Exception as error:
            if not isinstance(error, PoolError):
                _log.exception("an errand for %s failed", subject)
            problem = str(error)
        with self._lock:
            self._busy.remove(subject)
            if problem is None:
                self._failures.pop(subject, None)
            else:
                self._failures[subject] = time.monotonic(), problem
        self._on_done(subject)
