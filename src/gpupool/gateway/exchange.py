"""One request on one connection to a replica, with the answer relayed to the client."""

import asyncio
from enum import Enum, auto

from gpupool.gateway.bodies import HeldBody
from gpupool.gateway.connection_pool import Connection, ConnectionPool
from gpupool.gateway.reply import Reply
from gpupool.gateway.response_reader import ResponseReader


class Outcome(Enum):
    RELAYED = auto()
    """The client has an answer, whole or cut. There is no second try."""
    UNREACHED = auto()
    """The request never left the gateway."""
    SILENT = auto()
    """The connection ended without a byte, as a keep-alive connection that has timed out does."""
    FAILED = auto()
    """The replica began to answer, and failed before any of it went to the client."""


class Exchange:
    """Chunks are relayed in the connection's callbacks. The task wakes only at the end, or to wait."""

    def __init__(self, connection: Connection, body: HeldBody, reply: Reply, is_head_request: bool) -> None:
        self._connection = connection
        self._body = body
        self._reply = reply
        self._response = ResponseReader(is_head_request)
        self._outcome: Outcome | None = None
        self._needs_task = asyncio.Event()

    async def run(self, head: bytes, pool: ConnectionPool) -> Outcome:
        transport = self._connection.transport
        try:
            if transport.is_closing():
                return Outcome.SILENT
            self._connection.receiver = self
            transport.writelines((head, self._body.data))
            while self._outcome is None:
                await self._needs_task.wait()
                self._needs_task.clear()
                if self._outcome is None:
                    await self._reply.wait_for_client()
                    if not transport.is_closing():
                        transport.resume_reading()
            return self._outcome
        finally:
            self._response.close()
            # A replica may answer before it has read the whole request.
            if self._response.leaves_connection_reusable and not transport.get_write_buffer_size():
                pool.give_back(self._connection)
            else:
                # When the client has left, this is what makes the replica stop generating.
                self._connection.close()

    def data_received(self, data: bytes) -> None:
        response = self._response
        body = response.feed(data)
        if response.is_broken:
            self._fail()
        elif response.is_complete:
            self._relay(body, is_last=True)
        elif body:
            self._relay(body, is_last=False)

    def connection_lost(self, error: Exception | None) -> None:
        if error is None and self._response.ends_at_close:
            self._relay(b"", is_last=True)
        else:
            self._fail()

    def _relay(self, body: bytes, is_last: bool) -> None:
        if not self._reply.has_begun:
            self._body.release()
        self._reply.send(self._response, body, is_last)
        if is_last:
            self._end(Outcome.RELAYED)
        elif self._reply.client_is_behind:
            self._connection.transport.pause_reading()
            self._needs_task.set()

    def _fail(self) -> None:
        if self._reply.has_begun:
            self._reply.cut()
            self._end(Outcome.RELAYED)
        else:
            self._end(Outcome.FAILED if self._response.head_bytes else Outcome.SILENT)

    def _end(self, outcome: Outcome) -> None:
        self._connection.receiver = None
        self._outcome = outcome
        self._needs_task.set()
