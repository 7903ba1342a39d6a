"""The calling end of a WebSocket, turned into a plain stream of `domain.wire.frames`.

One thread owns the connection, since two may not read and write one that has TLS.
"""

import base64
import contextlib
import os
import select
import socket
import ssl
import threading
from collections.abc import Callable, Iterable

from wsproto import ConnectionType, events
from wsproto.connection import Connection
from wsproto.utilities import ProtocolError

from gpupool.domain.wire import frames

Encoder = Callable[[bytes, bytes], Iterable[bytes]]
"""From a frame to messages."""
Decoder = Callable[[bytes], Iterable[frames.Frame]]

_BACKLOG_BYTES = 256 * 1024
_READ_BYTES = 64 * 1024
_LAST_WORDS_S = 2.0
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# A peer that has vanished is given up after a minute.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


def upgrade_headers() -> dict[str, str]:
    key = base64.b64encode(os.urandom(16)).decode()
    return {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": key,
    }


def carry(
    connection: socket.socket, unread: bytes, encode: Encoder, decode: Decoder, close: Callable[[], object]
) -> socket.socket:
    """For a connection that has been upgraded. `close` is called when either end has gone."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for name in filter(lambda name: hasattr(socket, name), _KEEPALIVE):
        connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
    given, own = socket.socketpair()

    def run() -> None:
        with own, contextlib.ExitStack() as stack, contextlib.suppress(OSError, ProtocolError):
            stack.callback(close)
            _Carrier(connection, own, encode, decode).run(unread)

    threading.Thread(target=run, name="websocket", daemon=True).start()
    return given


class _Carrier:
    def __init__(self, far: socket.socket, near: socket.socket, encode: Encoder, decode: Decoder) -> None:
        self._far, self._near, self._encode, self._decode = far, near, encode, decode
        self._protocol = Connection(ConnectionType.CLIENT)
        self._to_far, self._to_near = bytearray(), bytearray()
        self._message, self._line = bytearray(), b""
        self._is_far_open = self._is_near_open = True
        far.setblocking(False)
        near.setblocking(False)

    def run(self, unread: bytes) -> None:
        self._hear(unread)
        while self._is_near_open and (self._is_far_open or self._to_near):
            self._wait()
            self._move()
        if self._is_far_open:
            self._far.settimeout(_LAST_WORDS_S)
            self._far.sendall(self._to_far + self._protocol.send(events.CloseConnection(1000)))

    def _wait(self) -> None:
        may_hear = len(self._to_near) < _BACKLOG_BYTES
        if may_hear and self._is_far_open and isinstance(self._far, ssl.SSLSocket) and self._far.pending():
            return
        poll = select.poll()
        if self._is_far_open and (may_hear or self._to_far):
            poll.register(self._far, select.POLLIN * may_hear | select.POLLOUT * bool(self._to_far))
        may_say = len(self._to_far) < _BACKLOG_BYTES
        poll.register(self._near, select.POLLIN * may_say | select.POLLOUT * bool(self._to_near))
        if any(fd == self._near.fileno() and what & select.POLLHUP for fd, what in poll.poll()):
            self._is_near_open = may_say

    def _move(self) -> None:
        with contextlib.suppress(*_WOULD_BLOCK):
            if len(self._to_far) < _BACKLOG_BYTES:
                self._say(self._near.recv(_READ_BYTES))
        if self._is_far_open:
            self._move_far()
        with contextlib.suppress(*_WOULD_BLOCK):
            if self._to_near:
                del self._to_near[: self._near.send(self._to_near)]

    def _move_far(self) -> None:
        try:
            with contextlib.suppress(*_WOULD_BLOCK):
                if self._to_far:
                    del self._to_far[: self._far.send(bytes(self._to_far))]
        except OSError:
            self._to_far.clear()  # What it said before it left may still be there to read.
        try:
            with contextlib.suppress(*_WOULD_BLOCK):
                if len(self._to_near) < _BACKLOG_BYTES:
                    self._hear(self._far.recv(_READ_BYTES) or None)
        except OSError:
            self._is_far_open = False
        if not self._is_far_open:
            self._to_far.clear()

    def _say(self, data: bytes) -> None:
        self._is_near_open = bool(data)
        *lines, self._line = (self._line + data).split(b"\n")
        for line in lines if self._is_far_open else ():
            for message in self._encode(*frame) if (frame := frames.from_line(line + b"\n")) else ():
                self._to_far += self._protocol.send(events.BytesMessage(message))

    def _hear(self, data: bytes | None) -> None:
        self._protocol.receive_data(data)
        for event in self._protocol.events():
            if isinstance(event, events.BytesMessage):
                self._message += event.data
                if len(self._message) > frames.MAX_FRAME_BYTES:
                    raise ProtocolError("a message is too long")
                if event.message_finished:
                    for frame in self._decode(bytes(self._message)):
                        self._to_near += frames.to_line(*frame)
                    self._message.clear()
            elif isinstance(event, events.Ping):
                self._to_far += self._protocol.send(event.response())
            elif isinstance(event, events.CloseConnection):
                self._is_far_open = False
