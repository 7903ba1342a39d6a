"""Keep-alive connections to one replica."""

import asyncio
from typing import Protocol, cast

from gpupool.gateway import limits, reading
from gpupool.gateway.replicas.shortcut import Shortcut


class Receiver(Protocol):
    def data_received(self, data: bytes) -> None: ...

    def connection_lost(self, error: Exception | None) -> None: ...


class Connection(asyncio.BufferedProtocol):
    """Hands what the replica sends to the request that is using the connection."""

    __slots__ = ("_idle", "loop", "receiver", "shortcut", "transport")
    transport: asyncio.Transport
    get_buffer = staticmethod(reading.get_buffer)

    def __init__(self, idle: dict["Connection", None]) -> None:
        self.loop = asyncio.get_running_loop()
        self.receiver: Receiver | None = None
        self.shortcut: Shortcut | None = None
        self._idle = idle

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def buffer_updated(self, nbytes: int) -> None:
        data = reading.BUFFER[:nbytes].tobytes()
        if self.shortcut is not None and self.shortcut.relay(data):
            return
        if self.receiver is None:
            # Nobody asked for this, and the next caller must not get it as an answer.
            self.close()
        else:
            self.receiver.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle.pop(self, None)
        if self.receiver is not None:
            self.receiver.connection_lost(exc)

    def close(self) -> None:
        self.receiver = self.shortcut = None
        self._idle.pop(self, None)
        self.transport.abort()


class ConnectionPool:
    def __init__(self, host: str, port: int) -> None:
        self.host_header = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode()
        self._host = host
        self._port = port
        self._idle: dict[Connection, None] = {}
        self._is_closed = False

    def take_idle(self) -> Connection | None:
        """The most recently used, which is the least likely to be timing out at the replica."""
        return self._idle.popitem()[0] if self._idle else None

    async def connect(self) -> Connection:
        self._check_open()
        async with asyncio.timeout(limits.CONNECT_TIMEOUT_S):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: Connection(self._idle), self._host, self._port
            )
        # The replica may have died, and a stranger taken its port, while we were connecting.
        if self._is_closed:
            connection.close()
        self._check_open()
        return connection

    def give_back(self, connection: Connection) -> None:
        is_full = len(self._idle) >= limits.MAX_IDLE_CONNECTIONS_PER_REPLICA
        if self._is_closed or is_full or connection.transport.is_closing():
            connection.close()
        else:
            self._idle[connection] = None

    def close(self) -> None:
        """Connections in use go on: they were made while the port was the replica's."""
        self._is_closed = True
        for connection in list(self._idle):
            connection.close()

    def _check_open(self) -> None:
        if self._is_closed:
            raise ConnectionAbortedError("The replica is no longer ready.")
