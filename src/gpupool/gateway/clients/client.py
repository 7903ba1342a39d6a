"""One caller's connection: its requests are served in turn, and neither side can outrun the other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import cast

from gpupool.gateway import limits, reading
from gpupool.gateway.clients.connections import Connections
from gpupool.gateway.clients.request import Request
from gpupool.gateway.clients.request_reader import RequestReader

Handle = Callable[[Request, "Client"], Awaitable[None]]
"""Writes the answer, and clears the request's `keeps_connection` if the connection must end with it."""

log = logging.getLogger(__name__)


class Client(asyncio.BufferedProtocol):
    transport: asyncio.Transport
    get_buffer = staticmethod(reading.get_buffer)

    def __init__(self, connections: Connections, host: str) -> None:
        self.forwarded_for = b"X-Forwarded-For: %b\r\n" % host.encode()
        self.connections = connections
        self.unread_bytes = 0
        """Heads and pipelined requests. The body of the request being served has a budget of its own."""
        self.unsent_bytes = 0
        """Above 0 while the caller is behind."""
        self.source: asyncio.Transport | None = None
        """Where its answer is coming from, to be paused while it is behind."""
        self.task: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._reader = RequestReader()
        self._is_connected = self._is_paused = False
        self._is_open = True
        self._wake_up: asyncio.Future[None] | None = None
        self._stall_timer: asyncio.TimerHandle | None = None
        connections.add(self)

    async def serve(self, handle: Handle) -> None:
        """Cancelled when the caller leaves, which is what makes a replica stop generating."""
        requests, idle_since_s = self._reader.requests, self.connections.idle_since_s
        while True:
            while not requests:
                self._wake_up = self._loop.create_future()
                await self._wake_up
            request = requests[0]
            idle_since_s.pop(self, None)
            try:
                await handle(request, self)
            except Exception:
                log.exception("A request failed in the gateway.")
                self.drop()
            # Or a client that pipelines requests and reads nothing could pile up answers here.
            while self.unsent_bytes:
                self._wake_up = self._loop.create_future()
                await self._wake_up
            if not self._is_open:
                return
            idle_since_s[self] = self._loop.time()
            del requests[0]
            if not (request.keeps_connection and request.is_complete):
                self._close(may_still_be_sending=bool(requests) or not request.is_complete)
                return
            del request
            if requests:
                self._recount_unread()
            else:
                self._clear_unread()
            if self._is_paused and not self._is_far_ahead():
                self.resume_reading()

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def resume_reading(self) -> None:
        self._is_paused = False
        if not self.transport.is_closing():
            self.transport.resume_reading()

    def drop(self) -> None:
        self._forget()
        if self._is_connected:
            self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._is_connected = True
        # The kernel's buffer is enough: a caller is behind as soon as anything has to wait here.
        self.transport.set_write_buffer_limits(high=1, low=0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()

    def buffer_updated(self, nbytes: int) -> None:
        self.receive(reading.BUFFER[:nbytes].tobytes())

    def receive(self, data: bytes) -> None:
        reader = self._reader
        if reader.is_stopped:
            return
        held_bytes = reader.feed(data)
        self.unread_bytes += held_bytes
        self.connections.buffered_bytes += held_bytes
        if requests := reader.requests:
            self._wake()
            served = requests[0]
            if served.is_chunked:
                self._recount_unread()
            if (served.early_body and not served.is_complete) or (len(requests) > 1 and self._is_far_ahead()):
                self._is_paused = True
                self.transport.pause_reading()
        if self.connections.buffered_bytes > limits.MAX_BUFFERED_BYTES:
            self.connections.shed()

    def pause_writing(self) -> None:
        if not self._is_open:
            return
        if self.source and not self.source.is_closing():
            self.source.pause_reading()
        self.unsent_bytes = max(self.transport.get_write_buffer_size(), 1)
        self.connections.buffered_bytes += self.unsent_bytes
        self._stall_timer = self._loop.call_later(limits.STALLED_CLIENT_TIMEOUT_S, self.drop)
        if self.connections.buffered_bytes > limits.MAX_BUFFERED_BYTES:
            # Not from within a write.
            self._loop.call_soon(self.connections.shed)

    def resume_writing(self) -> None:
        self._clear_unsent()
        self._wake()
        if self.source and not self.source.is_closing():
            self.source.resume_reading()

    def _wake(self) -> None:
        if wake_up := self._wake_up:
            self._wake_up = None
            if not wake_up.done():
                wake_up.set_result(None)

    def _close(self, may_still_be_sending: bool) -> None:
        self._reader.close()
        self._reader.requests.clear()
        self._clear_unread()
        if self.transport.is_closing() or not may_still_be_sending:
            self.transport.close()
            return
        # Closing with bytes unread resets the connection, and the caller might never see its answer.
        self.resume_reading()
        self.transport.write_eof()
        self._stall_timer = self._loop.call_later(limits.LINGER_S, self.drop)

    def _forget(self) -> None:
        self._is_open = False
        self._reader.close()
        self.connections.open.discard(self)
        self.connections.idle_since_s.pop(self, None)
        self._clear_unread()
        self._clear_unsent()
        if task := self.task:
            self.task = None
            task.cancel()

    def _is_far_ahead(self) -> bool:
        return len(self._reader.requests) > 1 and self.unread_bytes > limits.MAX_READ_AHEAD_BYTES

    def _recount_unread(self) -> None:
        """Neither the framing of chunks nor a request that has been answered is kept."""
        gone_bytes = max(self.unread_bytes - self._reader.most_held_bytes(), 0)
        self.unread_bytes -= gone_bytes
        self.connections.buffered_bytes -= gone_bytes

    def _clear_unread(self) -> None:
        self.connections.buffered_bytes -= self.unread_bytes
        self.unread_bytes = 0

    def _clear_unsent(self) -> None:
        self.connections.buffered_bytes -= self.unsent_bytes
        self.unsent_bytes = 0
        if self._stall_timer:
            self._stall_timer.cancel()
            self._stall_timer = None
