"""The control plane's conversation with one gateway."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress

import msgspec

from gpupool.domain.errors import PoolError
from gpupool.domain.wire.traffic import ReplicaHealth, TallyBatch, TrafficSink
from gpupool.gateway.links import messages

_BOOKING_RETRY_S = 5.0

log = logging.getLogger(__name__)


class Peer:
    """`name` is None for the gateway beside the control plane. `on_news` follows each change of a field."""

    def __init__(
        self,
        name: str | None,
        url: str,
        latest: Callable[[], messages.Publish | None],
        sink: Callable[[], TrafficSink | None],
        on_news: Callable[[], None],
    ) -> None:
        self.name = name
        self.url = url
        self.applied_serial = 0
        self.loads: Mapping[str, int] | None = None
        self.health = ReplicaHealth()
        self.has_unsent = asyncio.Event()
        self._latest = latest
        self._sink = sink
        self._on_news = on_news
        self._label = f"{name or ''}#{id(self)}"
        self._unbooked: asyncio.Queue[TallyBatch] = asyncio.Queue(maxsize=1)

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Until the connection is lost."""
        helpers = [asyncio.create_task(work(writer)) for work in (self._send_routes, self._book_tallies)]
        try:
            while True:
                self._take(messages.decode_from_gateway(await reader.readuntil()))
        except (OSError, EOFError):
            return
        except (msgspec.DecodeError, asyncio.LimitOverrunError) as error:
            log.warning("A gateway sent a message that this version cannot read: %s", error)
        finally:
            for helper in helpers:
                helper.cancel()
            writer.transport.abort()
            if sink := self._sink():
                sink.take_pulses(self._label, {})

    def _take(self, message: messages.FromGateway) -> None:
        match message:
            case messages.Applied(serial):
                self.applied_serial = serial
            case messages.Loads(by_endpoint_id):
                self.loads = by_endpoint_id
            case messages.Health(replicas):
                self.health = replicas
            case messages.Pulses(by_endpoint_id):
                if sink := self._sink():
                    sink.take_pulses(self._label, by_endpoint_id)
                return
            case messages.Tallies(batch):
                # A gateway sends its next only after this one is booked, so a second can only be a repeat.
                with suppress(asyncio.QueueFull):
                    self._unbooked.put_nowait(batch)
                return
        self._on_news()

    async def _send_routes(self, writer: asyncio.StreamWriter) -> None:
        # The reading side sees a lost connection too, and deals with it.
        with suppress(OSError):
            while True:
                self.has_unsent.clear()
                if latest := self._latest():
                    writer.write(messages.encode(latest))
                    await writer.drain()
                await self.has_unsent.wait()

    async def _book_tallies(self, writer: asyncio.StreamWriter) -> None:
        while True:
            batch = await self._unbooked.get()
            while not await self._was_booked(batch):
                await asyncio.sleep(_BOOKING_RETRY_S if self._sink() else 0.2)
            writer.write(messages.encode(messages.Booked(batch.spool, batch.serial)))

    async def _was_booked(self, batch: TallyBatch) -> bool:
        if (sink := self._sink()) is None:
            return False
        try:
            await asyncio.to_thread(sink.take_tallies, batch)
        except PoolError:
            return False  # As on a full disk. The gateway keeps them.
        except Exception:
            log.exception("A gateway's counts of requests could not be booked.")
            return False
        return True
