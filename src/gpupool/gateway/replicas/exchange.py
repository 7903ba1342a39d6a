"""One request on one connection to a replica, with the answer relayed to the client."""

import asyncio
from enum import Enum, auto
from typing import Protocol

from gpupool.gateway import limits
from gpupool.gateway.call import Call
from gpupool.gateway.counting.events import StreamCounter
from gpupool.gateway.replicas.connection_pool import Connection, ConnectionPool
from gpupool.gateway.replicas.response_reader import ResponseReader
from gpupool.gateway.replicas.shortcut import Shortcut


class Outcome(Enum):
    RELAYED = auto()
    """The client has an answer, whole or cut. There is no second try."""
    UNREACHED = auto()
    """The request never left the gateway."""
    SILENT = auto()
    """The connection ended without a byte, as a keep-alive connection that has timed out does."""
    FAILED = auto()
    """The replica broke off or was given up on, before any of its answer went to the client."""
    DECLINED = auto()
    """The replica answered with an error, and another may do better."""
    DISPLACED = auto()
    """Production took its place, before any of its answer went to the client."""


class Judge(Protocol):
    def accepts(self, response: ResponseReader, first_piece: bytes) -> bool:
        """Whether this answer is the one for the client."""

    def gives_up(self, unready_s: float) -> bool:
        """Whether to stop waiting for a replica that has been unready for so long."""


class Exchange:
    """Chunks are relayed in the connection's callbacks. The task wakes only for the `outcome`."""

    __slots__ = ("_call", "_connection", "_has_spoken", "_heard_s", "_judge", "_response", "outcome")

    def __init__(self, connection: Connection, call: Call, judge: Judge, is_head_request: bool) -> None:
        self.outcome: asyncio.Future[Outcome] = connection.loop.create_future()
        self._connection = connection
        self._call = call
        self._judge = judge
        self._response = ResponseReader(is_head_request)
        self._has_spoken = False
        self._heard_s = 0.0

    def start(self, head: bytes) -> None:
        transport, body = self._connection.transport, self._call.body.data
        if transport.is_closing():
            self._end(Outcome.SILENT)
            return
        self._connection.receiver = self
        self._call.client.source = transport
        if len(body) <= limits.MAX_KEPT_BODY_BYTES:
            transport.write(head + body)
        else:
            transport.writelines((head, body))
            self._call.body.offer_up(transport)

    def close(self, pool: ConnectionPool) -> None:
        self._call.client.source = None
        transport = self._connection.transport
        self._response.close()
        # A replica may answer before it has read the whole request.
        if self._response.leaves_connection_reusable and not transport.get_write_buffer_size():
            # Its last piece may have put the client behind, and so paused it.
            if not transport.is_closing():
                transport.resume_reading()
            pool.give_back(self._connection)
        else:
            # When the client has left, this is what makes the replica stop generating.
            self._connection.close()

    def data_received(self, data: bytes) -> None:
        self._has_spoken = True
        self._connection.shortcut = None
        response = self._response
        piece = response.feed(data)
        if response.is_broken:
            self._fail()
        elif piece or response.is_complete:
            self._relay(piece, response.is_complete)
        if response.is_between_chunks and self._connection.receiver:
            self._take_shortcut()

    def connection_lost(self, error: Exception | None) -> None:
        if error is None and self._response.ends_at_close:
            self._response.is_complete = True
            self._relay(b"", is_last=True)
        else:
            self._fail()

    def on_unready(self, unready_s: float) -> None:
        if self.outcome.done():
            return
        if not self._call.has_begun:
            if self._judge.gives_up(unready_s):
                self._end(Outcome.FAILED)
        elif self._has_spoken or self._call.client.unsent_bytes or not unready_s:
            self._has_spoken, self._heard_s = False, unready_s
            # Or the next chunk would pass unheard.
            self._connection.shortcut = None
        elif unready_s - self._heard_s >= limits.UNREADY_SILENCE_S:
            self._fail()

    def on_displaced(self) -> None:
        if self.outcome.done():
            return
        if self._call.has_begun:
            self._fail()
        else:
            self._end(Outcome.DISPLACED)

    def _relay(self, piece: bytes, is_last: bool) -> None:
        call = self._call
        if not call.has_begun:
            if not self._judge.accepts(self._response, piece):
                self._end(Outcome.DECLINED)
                return
            call.begin_answer(self._response, is_last)
        call.send(piece, is_last)
        if is_last:
            self._end(Outcome.RELAYED)

    def _take_shortcut(self) -> None:
        call = self._call
        if (
            isinstance(call.counter, StreamCounter)
            and call.counter.is_between_events
            and call.reply.sends_chunks
        ):
            self._connection.shortcut = Shortcut(call.counter, call.client.transport)

    def _fail(self) -> None:
        if self._call.has_begun:
            self._call.cut()
            self._end(Outcome.RELAYED)
        else:
            self._end(Outcome.FAILED if self._has_spoken else Outcome.SILENT)

    def _end(self, outcome: Outcome) -> None:
        self._connection.receiver = self._connection.shortcut = None
        if outcome is not Outcome.RELAYED:
            self._call.body.keep()
        # It is cancelled already if the client has just left.
        if not self.outcome.done():
            self.outcome.set_result(outcome)
