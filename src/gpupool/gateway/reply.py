"""Writes a replica's response straight to the client's transport, so that a chunk costs one callback."""

import asyncio
import socket
import struct

from aiohttp import HttpVersion11, web

from gpupool.gateway import limits
from gpupool.gateway.headers import lines_for_client
from gpupool.gateway.response_reader import ResponseReader


class Reply(web.StreamResponse):
    """To aiohttp it is a response that has nothing left to send."""

    def __init__(self, request: web.BaseRequest) -> None:
        super().__init__()
        if request.transport is None:
            raise ConnectionResetError("The client has left.")
        self.has_begun = False
        self._client = request.protocol
        self._client_writer = request.writer
        self._transport = request.transport
        self._is_http_11 = request.version >= HttpVersion11
        self._keeps_connection = request.keep_alive
        self._sends_chunks = False
        self._ends_at_close = False

    @property
    def client_is_behind(self) -> bool:
        return self._client.writing_paused

    def send(self, response: ResponseReader, body: bytes, is_last: bool) -> None:
        if self._transport.is_closing():
            return  # aiohttp is about to cancel the request.
        head = b"" if self.has_begun else self._begin(response)
        if self._sends_chunks:
            body = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
            if is_last:
                body += b"0\r\n\r\n"
        elif self._ends_at_close and is_last:
            self._reset_on_close(False)
        self._transport.write(head + body)

    def cut(self) -> None:
        """Close the connection short of the end that the framing promised."""
        self._keeps_connection = False

    async def wait_for_client(self) -> None:
        try:
            async with asyncio.timeout(limits.STALLED_CLIENT_TIMEOUT_S):
                await self._client_writer.drain()
        except TimeoutError:
            self._transport.abort()
            raise ConnectionResetError("The client has stopped reading.") from None

    def _begin(self, response: ResponseReader) -> bytes:
        self.has_begun = True
        framing = b""
        if response.content_length is not None and response.status != 204:
            framing = b"Content-Length: %d\r\n" % response.content_length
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
        status_line = b"HTTP/1.1 %d %b\r\n" % (response.status, response.reason)
        return status_line + lines_for_client(response.headers) + framing + b"\r\n"

    def _reset_on_close(self, enabled: bool) -> None:
        """Only a reset tells an HTTP/1.0 client that its body was cut. Set early, it covers a crash too."""
        linger = struct.pack("ii", enabled, 0)
        self._transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

    @property
    def keep_alive(self) -> bool:
        return self._keeps_connection

    async def prepare(self, request: web.BaseRequest) -> None:
        return None

    async def write_eof(self, data: bytes = b"") -> None:
        # Or a client that pipelines requests and reads nothing could pile up answers here.
        if self.client_is_behind:
            await self.wait_for_client()
