"""Writes answers to a caller: a replica's, piece by piece, or the gateway's own."""

import socket
import struct
from collections.abc import Mapping
from http import HTTPStatus

import msgspec

from gpupool.gateway.clients.client import Client
from gpupool.gateway.clients.request import Request
from gpupool.gateway.replicas.response_reader import ResponseReader


class Reply:
    __slots__ = ("_client", "_ends_at_close", "_head", "_request", "sends_chunks")

    def __init__(self, request: Request, client: Client) -> None:
        self.sends_chunks = False
        self._request = request
        self._client = client
        self._ends_at_close = False
        self._head = b""

    def send_json(self, value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        body = msgspec.json.encode(value)
        lines = [
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n",
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n",
            *(f"{name}: {value}\r\n" for name, value in (headers or {}).items()),
        ]
        head = "".join(lines).encode() + self._connection_line() + b"\r\n"
        self._client.write(head if self._request.method == "HEAD" else head + body)

    def begin(self, response: ResponseReader, length: int | None) -> None:
        """The head goes out with the first `send`."""
        framing = b""
        if length is not None and response.status != 204:
            framing = b"Content-Length: %d\r\n" % length
        elif response.has_body and self._request.is_http_11:
            framing = b"Transfer-Encoding: chunked\r\n"
            self.sends_chunks = True
        elif response.has_body:
            self._ends_at_close = True
            self._request.keeps_connection = False
            self._reset_on_close(True)
        lines = response.header_lines(), framing, self._connection_line()
        self._head = b"HTTP/1.1 %d %b\r\n%b%b%b\r\n" % (response.status, response.reason, *lines)

    def send(self, body: bytes, is_last: bool) -> None:
        if self.sends_chunks:
            body = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
            if is_last:
                body += b"0\r\n\r\n"
        elif self._ends_at_close and is_last:
            self._reset_on_close(False)
        if self._head:
            body, self._head = self._head + body, b""
        self._client.write(body)

    def cut(self) -> None:
        """Close the connection short of the end that the framing promised."""
        self._request.keeps_connection = False
        if self._ends_at_close:
            # Closing a TLS connection would sign the body off as whole.
            self._client.transport.abort()

    def _connection_line(self) -> bytes:
        request = self._request
        # The rest of a refused body may or may not come, so that connection cannot be used again.
        if not (request.keeps_connection and request.is_complete) or self._client.connections.is_draining:
            request.keeps_connection = False
            return b"Connection: close\r\n"
        return b"" if request.is_http_11 else b"Connection: keep-alive\r\n"

    def _reset_on_close(self, enabled: bool) -> None:
        """Only a reset tells an HTTP/1.0 client that its body was cut. Set early, it covers a crash too."""
        transport = self._client.transport
        if not transport.is_closing():
            linger = struct.pack("ii", enabled, 0)
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
