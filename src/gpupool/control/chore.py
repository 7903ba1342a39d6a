"""Slow work on a thread of its own, so that the loop never waits for it."""

import logging
import threading
import time
from collections.abc import Callable

from gpupool.domain.errors import PoolError

_log = logging.getLogger(__name__)


class Chore:
    """Done at intervals, and on request."""

    def __init__(
        self, name: str, work: Callable[[], list[str]], every_s: float, is_costly: bool = True
    ) -> None:
        """`work` returns what it could not do. If it `is_costly`, a long round earns a longer rest."""
        self.problems: list[str] = []
        self._work = work
        self._every_s = every_s
        self._is_costly = is_costly
        self._progress = threading.Condition()
        self._asked = self._answered = 0
        self.is_closing = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def ask(self, timeout_s: float = 0) -> None:
        """Waits that long for a round that begins after this call."""
        with self._progress:
            asked = self._asked = self._asked + 1
            self._progress.notify_all()
            self._progress.wait_for(lambda: self._answered >= asked, timeout_s)

    def close(self) -> None:
        self.is_closing = True
        self.ask()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while not self.is_closing:
            asked, began = self._asked, time.monotonic()
            try:
                self.problems = self._work()
            except PoolError as error:
                self.problems = [f"{self._thread.name} failed: {error.message}"]
            except Exception as error:
                _log.exception("%s failed", self._thread.name)
                self.problems = [f"{self._thread.name} failed: {type(error).__name__}: {error}"]
            took_s = time.monotonic() - began
            pause_s = max(self._every_s, 5 * took_s) if self._is_costly else self._every_s - took_s
            with self._progress:
                self._answered = asked
                self._progress.notify_all()
                self._progress.wait_for(lambda: self._asked > self._answered, pause_s)
