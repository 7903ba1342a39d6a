"""Counts each endpoint's requests, in flight plus queued, and reports them sparingly."""

import asyncio
from collections.abc import Callable

WINDOW_S = 0.2


class LoadMeter:
    """Reports the peak of each window, since a sample would miss short requests."""

    def __init__(self, report: Callable[[dict[str, int]], None]) -> None:
        self.reported: dict[str, int] = {}
        self._report = report
        self.current: dict[str, int] = {}
        self._peak: dict[str, int] = {}
        self._window_is_open = False

    def enter(self, endpoint_id: str) -> None:
        load = self.current[endpoint_id] = self.current.get(endpoint_id, 0) + 1
        if load > self._peak.get(endpoint_id, 0):
            self._peak[endpoint_id] = load
        if endpoint_id not in self.reported:
            # The endpoint may be scaled to zero, and this request waiting for it.
            self._publish({**self.reported, endpoint_id: load})
        self._open_window()

    def leave(self, endpoint_id: str) -> None:
        self.current[endpoint_id] -= 1
        if not self.current[endpoint_id]:
            del self.current[endpoint_id]
        self._open_window()

    def _open_window(self) -> None:
        if not self._window_is_open:
            self._window_is_open = True
            asyncio.get_running_loop().call_later(WINDOW_S, self._close_window)

    def _close_window(self) -> None:
        self._window_is_open = False
        peak, self._peak = self._peak, dict(self.current)
        if peak != self.reported:
            self._publish(peak)
        if self.current != self.reported:
            self._open_window()

    def _publish(self, loads: dict[str, int]) -> None:
        self.reported = loads
        self._report(loads)
