"""Takes one channel its alerts, in order, on a thread of its own: a dead one holds up no other."""

import logging
import threading
import time
from collections.abc import Callable

from gpupool.control.alerts import cursors, posting
from gpupool.control.alerts.destination import Destination
from gpupool.control.pool import Pool
from gpupool.domain.errors import PoolError

MOST_IN_A_MESSAGE = 50
GATHER_S = 0.2
BETWEEN_MESSAGES_S = 1.0
"""Slack takes one a second."""
FIRST_BACKOFF_S = 2.0
LONGEST_BACKOFF_S = 300.0

_log = logging.getLogger(__name__)


class Courier:
    def __init__(
        self,
        pool: Pool,
        channel: str,
        post: Callable[[str, bytes], None] = posting.post,
        clock_s: Callable[[], float] = time.monotonic,
    ) -> None:
        self.problem: str | None = None
        self._pool = pool
        self._channel = channel
        self._post = post
        self._clock_s = clock_s
        self._destination: Destination | None = None
        self._backoff_s = 0.0
        self._not_before_s = 0.0
        self._has_news = threading.Event()
        self._is_closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"alerts to {channel}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._has_news.set()

    def close(self) -> None:
        self._is_closing.set()
        self.wake()

    def join(self, timeout_s: float) -> None:
        """A message that takes longer is sent again after the next start."""
        self._thread.join(timeout_s)

    def deliver(self) -> float | None:
        """One try. Returns how long to wait, or None for as long as nothing happens."""
        try:
            return self._send_next()
        except posting.NotDelivered as error:
            return self._back_off(error.message, error.retry_after_s)
        except PoolError as error:
            return self._back_off(error.message, 0)
        except Exception as error:
            # Its words might hold the URL.
            _log.error("%s failed: %s", self._thread.name, type(error).__name__)
            return self._back_off(type(error).__name__, 0)

    def _run(self) -> None:
        while not self._is_closing.is_set():
            self._has_news.clear()
            if self._has_news.wait(self.deliver()):
                self._is_closing.wait(GATHER_S)

    def _send_next(self) -> float | None:
        pool = self._pool
        with pool.reading():
            if self._channel not in pool.spec.alerts:
                return None
            # Forgotten first, so that a secret that is put right ends the wait whatever it was before.
            earlier, self._destination = self._destination, None
            destination = self._destination = Destination.of(pool, self._channel)
            cursor = cursors.cursor_of(pool, self._channel)
        if destination != earlier:
            self._backoff_s = self._not_before_s = 0
        if (wait_s := self._not_before_s - self._clock_s()) > 0:
            return wait_s
        events = pool.store.events(cursor, MOST_IN_A_MESSAGE, kinds=cursors.ALERT_KINDS)
        if events:
            self._post(destination.url, destination.message(events))
            with pool.changing():
                cursors.advance(pool, self._channel, events[-1].id)
            self._not_before_s = self._clock_s() + BETWEEN_MESSAGES_S
        self.problem, self._backoff_s = None, 0
        return BETWEEN_MESSAGES_S if events else None

    def _back_off(self, cause: str, retry_after_s: float) -> float:
        self.problem = f"alerts to '{self._channel}' are held up, and will be tried again: {cause}"
        self._backoff_s = min(2 * self._backoff_s or FIRST_BACKOFF_S, LONGEST_BACKOFF_S)
        wait_s = max(self._backoff_s, retry_after_s)
        self._not_before_s = self._clock_s() + wait_s
        return wait_s
