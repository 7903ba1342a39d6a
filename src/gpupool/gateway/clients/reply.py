"""Writes a replica's response straight to the client's transport, so that a chunk costs one callback."""

import socket
import struct

from aiohttp import HttpVersion11, web

from gpupool.gateway.clients.connections import Client
from gpupool.gateway.replicas.response_reader import ResponseReader


class Reply(web.StreamResponse):
    """To aiohttp it is a response that has nothing left to send."""

    def __init__(self, request: web.BaseRequest, client: Client) -> None:
        super().__init__()
        self._transport = client.transport
        self._is_http_11 = request.version >= HttpVersion11
        self._keeps_connection = request.keep_alive and not client.clients.is_draining
        self._sends_chunks = False
        self._ends_at_close = False
        self._head = b""

    def begin(self, response: ResponseReader, length: int | None) -> None:
        """The head goes out with the first `send`."""
        framing = b""
        if length is not None and response.status != 204:
            framing = b"Content-Length: %d\r\n" % length
        elif response.has_body and self._is_http_11:
            framing = b"Transfer-Encoding: chunked\r\n"
            self._sends_chunks = True
        elif response.has_body:
            self._ends_at_close = True
            self._keeps_connection = False
            self._reset_on_close(True)
        if not self._keeps_connection:
            framing += b"Connection: close\r\n"
        elif not self._is_http_11:
            framing += b"Connection: keep-alive\r\n"
        self._head = b"HTTP/1.1 %d %b\r\n%b%b\r\n" % (
            response.status,
            response.reason,
            response.header_lines(),
            framing,
        )

    def send(self, body: bytes, is_last: bool) -> None:
        if self._transport.is_closing():
            return  # aiohttp is about to cancel the request.
        if self._sends_chunks:
            body = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
            if is_last:
                body += b"0\r\n\r\n"
        elif self._ends_at_close and is_last:
            self._reset_on_close(False)
        if self._head:
            body, self._head = self._head + body, b""
        self._transport.write(body)

    def cut(self) -> None:
        """Close the connection short of the end that the framing promised."""
        self._keeps_connection = False
        if self._ends_at_close:
            # Closing a TLS connection would sign the body off as whole.
            self._transport.abort()

    def _reset_on_close(self, enabled: bool) -> None:
        """Only a reset tells an HTTP/1.0 client that its body was cut. Set early, it covers a crash too."""
        if not self._transport.is_closing():
            linger = struct.pack("ii", enabled, 0)
            self._transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

    @property
    def keep_alive(self) -> bool:
        return self._keeps_connection

    async def prepare(self, request: web.BaseRequest) -> None:
        return None

    async def write_eof(self, data: bytes = b"") -> None:
        return None
