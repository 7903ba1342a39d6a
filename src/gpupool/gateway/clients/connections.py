"""All the callers' connections, and the memory that they hold together."""

import asyncio
from collections import OrderedDict
from typing import Protocol

from gpupool.gateway import limits

# One that has only just come, or been answered, is probably about to speak.
MIN_IDLE_S = 1.0


class Connection(Protocol):
    unread_bytes: int
    unsent_bytes: int

    def drop(self) -> None: ...


class Connections:
    def __init__(self, uses_tls: bool = False) -> None:
        self.max_open = limits.MAX_TLS_CONNECTIONS if uses_tls else limits.MAX_CONNECTIONS
        self.max_queued = int(self.max_open * limits.QUEUED_SHARE)
        self.max_low = int(self.max_open * limits.LOW_SHARE)
        self._max_busy = self.max_open - int(self.max_open * limits.RESERVED_SHARE)
        self.open: set[Connection] = set()
        self.idle_since_s: OrderedDict[Connection, float] = OrderedDict()
        """Those with no request being served, which includes those in the middle of a request's head."""
        self.buffered_bytes = 0
        self.is_draining = False
        self._loop = asyncio.get_running_loop()
        self._is_sweep_planned = False

    @property
    def are_idle(self) -> bool:
        return len(self.idle_since_s) == len(self.open)

    @property
    def is_reserve_in_use(self) -> bool:
        return len(self.open) - len(self.idle_since_s) > self._max_busy

    def add(self, connection: Connection) -> None:
        self.open.add(connection)
        self.idle_since_s[connection] = self._loop.time()
        if not self._is_sweep_planned:
            self._sweep()

    def drop_longest_idle(self, idle_s: float = MIN_IDLE_S) -> bool:
        connection, since_s = next(iter(self.idle_since_s.items()), (None, 0.0))
        if connection is None or self._loop.time() - since_s < idle_s:
            return False
        connection.drop()
        return True

    def shed(self) -> None:
        """Drop those that hold the most, and enough of them that the next read does not sort them again."""
        if self.buffered_bytes <= limits.MAX_BUFFERED_BYTES:
            return
        for each in sorted(self.open, key=lambda each: each.unread_bytes + each.unsent_bytes, reverse=True):
            if self.buffered_bytes <= limits.MAX_BUFFERED_BYTES * 7 // 8:
                return
            each.drop()

    def _sweep(self) -> None:
        while self.drop_longest_idle(limits.IDLE_CLIENT_TIMEOUT_S):
            pass
        self._is_sweep_planned = bool(self.open)
        if self.open:
            now_s = self._loop.time()
            idle_s = now_s - next(iter(self.idle_since_s.values()), now_s)
            self._loop.call_later(limits.IDLE_CLIENT_TIMEOUT_S - idle_s, self._sweep)
