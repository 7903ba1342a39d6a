"""A connection to the control plane's port. uvicorn's own would read headers without end, from anyone."""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gpupool.api.refusals import refusal_of
from gpupool.domain.errors import InvalidInput

MAX_HEAD_BYTES = 64 * 1024
"""The address and the headers. A cursor in the log of a job on 2,048 nodes takes half of it."""
MAX_HEAD_S = 30.0


class _HeadTooLarge(InvalidInput):
    http_status = 431


class _NotHttp(InvalidInput):
    http_status = 400


class BoundedConnection(HttpToolsProtocol):
    _held_bytes = 0
    """Received since the parser last handed anything on."""
    _is_in_body = False
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._held_bytes += len(data)
        super().data_received(data)
        if self._held_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("")
        elif self._held_bytes and not self._is_in_body:
            self._start_timer()

    def on_headers_complete(self) -> None:
        self._stop_timer()
        self._held_bytes = len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
        if self._held_bytes > MAX_HEAD_BYTES:
            raise OverflowError  # which stops the parser, and leads to `send_400_response`
        self._held_bytes, self._is_in_body = 0, True
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._held_bytes, self._is_in_body = 0, False
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        answer = refusal_of(
            _HeadTooLarge(f"a request's address and headers may have at most {MAX_HEAD_BYTES:,} bytes")
            if self._held_bytes > MAX_HEAD_BYTES
            else _NotHttp("that is not a request in HTTP/1.1. TLS has a port of its own, `--tls-port`")
        )
        status = HTTPStatus(answer.status_code)
        lines = [f"HTTP/1.1 {status.value} {status.phrase}".encode(), *map(b": ".join, answer.raw_headers)]
        self.transport.write(b"\r\n".join([*lines, b"connection: close", b"", answer.body]))
        self.transport.close()

    def _start_timer(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(MAX_HEAD_S, self.transport.close)

    def _stop_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None
