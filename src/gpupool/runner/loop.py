"""A one-thread event loop over descriptors, timers and signals. asyncio is too slow to import."""

from __future__ import annotations

import os
import select
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
else:
    import _signal as signal  # `signal` only adds enums, at the cost of 20 ms

_LONGEST_POLL_S = 3600.0


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Timer:
    """Fires once. Setting it again replaces the earlier time."""

    def __init__(self, due: dict[Timer, float], callback: Callable[[], object]) -> None:
        self._due = due
        self.callback = callback

    def set(self, delay_s: float) -> None:
        self._due[self] = time.monotonic() + delay_s

    def cancel(self) -> None:
        self._due.pop(self, None)

    @property
    def is_set(self) -> bool:
        return self in self._due


class Loop:
    def __init__(self) -> None:
        self._poll = select.poll()
        self._watchers: dict[int, Callable[[], object]] = {}
        self._due: dict[Timer, float] = {}
        self._running = True

    def timer(self, callback: Callable[[], object]) -> Timer:
        return Timer(self._due, callback)

    def watch(self, fd: int, callback: Callable[[], object], events: int = select.POLLIN) -> None:
        self._watchers[fd] = callback
        self._poll.register(fd, events)

    def unwatch(self, fd: int) -> None:
        if self._watchers.pop(fd, None):
            self._poll.unregister(fd)

    def handle_signals(self, handlers: dict[int, Callable[[], object]]) -> None:
        """Any of these signals that was blocked and pending is handled before this returns."""
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

        def dispatch() -> None:
            try:
                numbers = os.read(reader, 65536)
            except BlockingIOError:
                return
            for number, handler in handlers.items():
                if number in numbers:
                    handler()

        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in handlers:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        self.watch(reader, dispatch)
        dispatch()

    def stop(self) -> None:
        self._running = False

    def run(self) -> None:
        while self._running:
            wait_s = min(self._due.values()) - time.monotonic() if self._due else _LONGEST_POLL_S
            events = self._poll.poll(min(max(wait_s, 0.0), _LONGEST_POLL_S) * 1000)
            for fd, callback in [(fd, self._watchers[fd]) for fd, _ in events]:
                # An earlier callback may have closed this descriptor, and its number may be in use again.
                if self._running and self._watchers.get(fd) is callback:
                    callback()
            self._fire_timers()

    def _fire_timers(self) -> None:
        now = time.monotonic()
        for timer in [timer for timer, due in self._due.items() if due <= now]:
            if self._running and timer.is_set and self._due[timer] <= now:
                timer.cancel()
                timer.callback()
