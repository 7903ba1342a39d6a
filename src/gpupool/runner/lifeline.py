"""The runner's end of the lifelines that `lifeline_protocol` describes."""

from __future__ import annotations

import hmac
import os
import socket

from gpupool.runner.lifeline_protocol import (
    GATEWAY,
    HANDSHAKE_TIMEOUT_S,
    MAX_LINE_BYTES,
    RUNNER,
    UNREADY,
    proof,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gpupool.runner.loop import Loop

MAX_HANDSHAKES = 64
_MAX_GATEWAYS = 256


class _Peer:
    def __init__(self, connection: socket.socket, loop: Loop, drop: Callable[[_Peer], None]) -> None:
        self.connection = connection
        self.unread = b""
        self.nonce = b""
        self.handshake_timer = loop.timer(lambda: drop(self))


class Lifelines:
    """`on_unused` is called when the last gateway has closed its lifeline."""

    def __init__(self, loop: Loop, listener_fd: int, secret: str, on_unused: Callable[[], None]) -> None:
        self._loop = loop
        self._secret = secret
        self._on_unused = on_unused
        self._state = UNREADY
        self._strangers: list[_Peer] = []
        self._gateways: list[_Peer] = []
        self._listener = socket.socket(fileno=listener_fd)
        self._listener.set_inheritable(False)
        self._listener.setblocking(False)
        loop.watch(listener_fd, self._accept)

    @property
    def are_in_use(self) -> bool:
        return bool(self._gateways)

    def announce(self, state: bytes) -> None:
        if state != self._state:
            self._state = state
            for gateway in list(self._gateways):
                self._send(gateway, state)

    def close(self) -> None:
        self._loop.unwatch(self._listener.fileno())
        self._listener.close()
        for peer in self._strangers + self._gateways:
            self._drop(peer)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        if len(self._strangers) >= MAX_HANDSHAKES:
            # The oldest goes, so that silent connections cannot lock a gateway out.
            self._drop(self._strangers[0])
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer = _Peer(connection, self._loop, self._drop)
        peer.handshake_timer.set(HANDSHAKE_TIMEOUT_S)
        self._strangers.append(peer)
        self._loop.watch(connection.fileno(), lambda: self._read(peer))

    def _read(self, peer: _Peer) -> None:
        try:
            data = peer.connection.recv(MAX_LINE_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        line, is_whole, rest = (peer.unread + data).partition(b"\n")
        # Each side speaks in turn, and a gateway has nothing to say after its proof.
        if not data or rest or len(line) >= MAX_LINE_BYTES or peer in self._gateways:
            self._drop(peer)
        elif is_whole:
            peer.unread = b""
            self._answer(peer, line)
        else:
            peer.unread = line

    def _answer(self, peer: _Peer, line: bytes) -> None:
        if not peer.nonce:
            peer.nonce = os.urandom(16).hex().encode()
            self._send(peer, proof(self._secret, RUNNER, line) + b" " + peer.nonce)
            return
        is_gateway = hmac.compare_digest(line, proof(self._secret, GATEWAY, peer.nonce))
        if not is_gateway or len(self._gateways) >= _MAX_GATEWAYS:
            self._drop(peer)
            return
        peer.handshake_timer.cancel()
        self._strangers.remove(peer)
        self._gateways.append(peer)
        self._send(peer, self._state)

    def _send(self, peer: _Peer, line: bytes) -> None:
        try:
            is_sent = peer.connection.send(line + b"\n") == len(line) + 1
        except OSError:
            is_sent = False
        if not is_sent:
            self._drop(peer)

    def _drop(self, peer: _Peer) -> None:
        peer.handshake_timer.cancel()
        self._loop.unwatch(peer.connection.fileno())
        peer.connection.close()
        if peer in self._strangers:
            self._strangers.remove(peer)
        elif peer in self._gateways:
            self._gateways.remove(peer)
            if not self._gateways:
                self._on_unused()
