"""Callers' connections. aiohttp speaks HTTP on each; this bounds what they can hold, alone and together."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from typing import cast

from gpupool.gateway import limits

# One that has only just come, or been answered, is probably about to speak.
MIN_IDLE_S = 1.0

# Shared, since each read is copied out before the next. Without it uvloop would read 256 KB at a time.
_read_buffer = memoryview(bytearray(limits.READ_BYTES))


class Clients:
    def __init__(self) -> None:
        self.open: set[Client] = set()
        self.idle_since_s: OrderedDict[Client, float] = OrderedDict()
        self.buffered_bytes = 0
        self.is_draining = False

    @property
    def are_idle(self) -> bool:
        return len(self.idle_since_s) == len(self.open)

    def drop_longest_idle(self) -> None:
        client, since_s = next(iter(self.idle_since_s.items()), (None, 0.0))
        if client and asyncio.get_running_loop().time() - since_s >= MIN_IDLE_S:
            client.drop()

    def shed(self) -> None:
        """Drop those that hold the most, and enough of them that the next read does not sort them again."""
        for client in sorted(self.open, key=lambda each: each.unread_bytes + each.unsent_bytes, reverse=True):
            if self.buffered_bytes <= limits.MAX_BUFFERED_BYTES * 7 // 8:
                return
            client.drop()


class Client(asyncio.BufferedProtocol):
    """Stands between a caller's transport and aiohttp's protocol."""

    transport: asyncio.Transport

    def __init__(self, clients: Clients, http: asyncio.Protocol, host: str) -> None:
        self.forwarded_for = b"X-Forwarded-For: %b\r\n" % host.encode()
        self.clients = clients
        self.unread_bytes = 0
        """The request's head, and whatever else aiohttp holds that no held body has taken over."""
        self.unsent_bytes = 0
        """Above 0 while the caller is behind."""
        self.on_caught_up: Callable[[], object] | None = None
        self.handshake: asyncio.Task[None] | None = None
        self._http = http
        self._loop = asyncio.get_running_loop()
        self._is_connected = False
        self._is_open = True
        self._stall_timer: asyncio.TimerHandle | None = None
        clients.open.add(self)
        clients.idle_since_s[self] = self._loop.time()

    def begin_request(self) -> None:
        self.clients.idle_since_s.pop(self, None)

    def end_request(self) -> None:
        if self._is_open:
            self.clients.buffered_bytes -= self.unread_bytes
            self.unread_bytes = 0
            self.clients.idle_since_s[self] = self._loop.time()

    def hand_over(self, size_bytes: int) -> None:
        """That much has become part of a held body, which has its own budget."""
        size_bytes = min(size_bytes, self.unread_bytes)
        self.unread_bytes -= size_bytes
        self.clients.buffered_bytes -= size_bytes

    def drop(self) -> None:
        self.forget()
        if self._is_connected:
            self.transport.abort()
        elif self.handshake:
            self.handshake.cancel()

    def forget(self) -> None:
        self._is_open = False
        self.clients.open.discard(self)
        self.clients.idle_since_s.pop(self, None)
        self.hand_over(self.unread_bytes)
        self._clear_unsent()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._is_connected = True
        # The kernel's buffer is enough: a caller is behind as soon as anything has to wait here.
        self.transport.set_write_buffer_limits(high=1, low=0)
        self._http.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.forget()
        self._http.connection_lost(exc)

    def get_buffer(self, sizehint: int) -> memoryview:
        return _read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        if not self._is_open:
            return
        self.unread_bytes += nbytes
        self.clients.buffered_bytes += nbytes
        self._http.data_received(_read_buffer[:nbytes].tobytes())
        if self.clients.buffered_bytes > limits.MAX_BUFFERED_BYTES:
            self.clients.shed()

    def pause_writing(self) -> None:
        self._http.pause_writing()
        if not self._is_open:
            return
        self.unsent_bytes = max(self.transport.get_write_buffer_size(), limits.READ_BYTES)
        self.clients.buffered_bytes += self.unsent_bytes
        self._stall_timer = self._loop.call_later(limits.STALLED_CLIENT_TIMEOUT_S, self.drop)
        if self.clients.buffered_bytes > limits.MAX_BUFFERED_BYTES:
            # Not from within a write.
            self._loop.call_soon(self.clients.shed)

    def resume_writing(self) -> None:
        self._clear_unsent()
        self._http.resume_writing()
        if on_caught_up := self.on_caught_up:
            self.on_caught_up = None
            on_caught_up()

    def _clear_unsent(self) -> None:
        self.clients.buffered_bytes -= self.unsent_bytes
        self.unsent_bytes = 0
        if self._stall_timer:
            self._stall_timer.cancel()
            self._stall_timer = None
