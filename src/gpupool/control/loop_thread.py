"""Runs the control loop: on every event, and on a timer."""

import logging
import threading
import time
from collections.abc import Callable

from gpupool.control.loop import ControlLoop

IDLE_WAKE_S = 5.0
_REST_FOR_COST = 3
_LONGEST_REST_S = 0.1
"""Unless a request waits. With news from thousands of nodes, the loop would never let go of the pool."""

_log = logging.getLogger(__name__)


class LoopThread:
    def __init__(self, clock: Callable[[], int]) -> None:
        self.failure: str | None = None
        self._clock = clock
        self._progress = threading.Condition()
        self._asked = 0
        self._answered = 0
        self._awaited = 0
        self._is_closing = False
        self._is_cycling = False
        self._thread: threading.Thread | None = None

    def start(self, loop: ControlLoop) -> None:
        self._thread = threading.Thread(target=self._run, args=(loop,), name="control-loop", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        with self._progress:
            self._asked += 1
            self._progress.notify_all()

    def settle(self, timeout_s: float = 2.0) -> None:
        """Waits for a cycle that begins after this call, so that an answer shows what came of a request."""
        with self._progress:
            self.wake()
            asked = self._awaited = self._asked
            self._progress.wait_for(lambda: self._answered >= asked or self._thread is None, timeout_s)

    def wait_for_lull(self, timeout_s: float) -> None:
        """Threads share one interpreter, so work that can wait lets a cycle finish first."""
        with self._progress:
            self._progress.wait_for(lambda: not self._is_cycling and self._answered >= self._asked, timeout_s)

    def close(self) -> None:
        self._is_closing = True
        self.wake()
        if self._thread is not None:
            self._thread.join()

    def _run(self, loop: ControlLoop) -> None:
        is_last = False
        while not is_last:
            asked, is_last = self._asked, self._is_closing
            self._is_cycling = True
            began_s = time.thread_time()
            wait_s = self._cycle(loop, is_last)
            rest_s = min(_REST_FOR_COST * (time.thread_time() - began_s), _LONGEST_REST_S, wait_s)
            with self._progress:
                self._answered, self._is_cycling = asked, False
                self._progress.notify_all()
                self._progress.wait_for(lambda: self._awaited > self._answered or self._is_closing, rest_s)
                self._progress.wait_for(
                    lambda: self._asked > self._answered or self._is_closing, wait_s - rest_s
                )

    def _cycle(self, loop: ControlLoop, is_last: bool) -> float:
        try:
            due_ms = loop.cycle(is_last)
        except Exception as error:
            _log.exception("a cycle of the control loop failed")
            self.failure = f"{type(error).__name__}: {error}"
            return IDLE_WAKE_S
        self.failure = None
        return (
            IDLE_WAKE_S if due_ms is None else min(IDLE_WAKE_S, max(0.001, (due_ms - self._clock()) / 1000))
        )
