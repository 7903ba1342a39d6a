"""Accepts callers while there is room for them. The rest wait in the kernel's backlog, at no cost."""

import asyncio
import socket
import ssl

from gpupool.gateway import limits
from gpupool.gateway.clients.certificate import Certificate
from gpupool.gateway.clients.client import Client, Handle
from gpupool.gateway.clients.connections import Connections
from gpupool.gateway.clients.encryption import Encryption

FULL_PAUSE_S = 0.05
# A crowd of newcomers, with their handshakes, must not hold up the streams.
ACCEPTS_A_TURN = 32


class Listener:
    def __init__(
        self,
        listening: socket.socket,
        connections: Connections,
        handle: Handle,
        certificate: Certificate | None,
    ) -> None:
        self._socket = listening
        self._connections = connections
        self._handle = handle
        self._certificate = certificate
        self._loop = asyncio.get_running_loop()
        self._is_closed = False
        listening.setblocking(False)
        # Connections inherit it. Otherwise a GPU would go on for 15 minutes for a caller that has vanished.
        timeout_ms = round(limits.STALLED_CLIENT_TIMEOUT_S * 1000)
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_ms)
        self._watch()

    def close(self) -> None:
        self._is_closed = True
        self._loop.remove_reader(self._socket)

    def _watch(self) -> None:
        if not self._is_closed:
            self._loop.add_reader(self._socket, self._accept)

    def _pause(self) -> None:
        self._loop.remove_reader(self._socket)
        self._loop.call_later(FULL_PAUSE_S, self._watch)

    def _accept(self) -> None:
        if len(self._connections.open) >= self._connections.max_open:
            self._connections.drop_longest_idle()
        room = self._connections.max_open - len(self._connections.open)
        if room <= 0:
            self._pause()
        for _ in range(min(room, ACCEPTS_A_TURN)):
            try:
                connection, address = self._socket.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError:
                # Out of descriptors, most likely.
                self._connections.drop_longest_idle()
                self._pause()
                return
            self._adopt(connection, address[0])

    def _adopt(self, connection: socket.socket, host: str) -> None:
        context = self._certificate.context() if self._certificate else None
        if self._certificate and context is None:
            connection.close()
            return
        client = Client(self._connections, host)
        client.task = self._loop.create_task(self._serve(client, connection, context))

    async def _serve(self, client: Client, connection: socket.socket, tls: ssl.SSLContext | None) -> None:
        protocol = Encryption(client, tls) if tls else client
        try:
            await self._loop.connect_accepted_socket(lambda: protocol, connection)
        except OSError:
            client.drop()
        else:
            await client.serve(self._handle)
