"""The control plane's end of its link to a gateway."""

import asyncio
import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from gpupool.domain.routes import Routes
from gpupool.gateway import messages
from gpupool.gateway.folder import GatewayFolder

FIRST_RETRY_S = 0.02
LAST_RETRY_S = 0.25

log = logging.getLogger(__name__)


class GatewayLink:
    """Any thread may call it. `on_change` runs on the link's own thread, and must not block."""

    def __init__(self, folder: Path, on_change: Callable[[], None]) -> None:
        self._folder = GatewayFolder(folder)
        self._on_change = on_change

        self._state = threading.Condition()
        self._latest: messages.Publish | None = None
        self._applied_serial = 0
        self._loads: Mapping[str, int] | None = None
        self._closed = False

        self._loop = asyncio.new_event_loop()
        self._unsent = asyncio.Event()
        self._task = self._loop.create_task(self._stay_connected())
        self._thread = threading.Thread(target=self._run, name="gateway-link", daemon=True)
        self._thread.start()

    def publish(self, routes: Routes) -> None:
        """Never blocks. Routes equal to the latest are not sent again."""
        with self._state:
            if self._closed or (self._latest and self._latest.routes == routes):
                return
            self._latest = messages.Publish(self._latest.serial + 1 if self._latest else 1, routes)
            self._loop.call_soon_threadsafe(self._unsent.set)

    def wait_applied(self, timeout_s: float) -> bool:
        """Whether the gateway has saved, and uses, the routes published before this call (or later ones)."""
        with self._state:
            wanted_serial = self._latest.serial if self._latest else 0
            self._state.wait_for(lambda: self._closed or self._applied_serial >= wanted_serial, timeout_s)
            return self._applied_serial >= wanted_serial

    def loads(self) -> Mapping[str, int] | None:
        """Requests in flight plus queued, by endpoint id; absent means 0. None while not connected."""
        return self._loads

    def close(self) -> None:
        with self._state:
            if self._closed:
                return
            self._closed = True
            self._state.notify_all()
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def _run(self) -> None:
        with (
            asyncio.Runner(loop_factory=lambda: self._loop) as runner,
            suppress(asyncio.CancelledError),
        ):
            runner.get_loop().run_until_complete(self._task)

    async def _stay_connected(self) -> None:
        delay_s = FIRST_RETRY_S
        while True:
            try:
                await self._converse()
            except (OSError, EOFError):
                pass  # The gateway is down or restarting, as `loads` tells the caller.
            except (msgspec.DecodeError, asyncio.LimitOverrunError) as error:
                log.warning("The gateway sent a message that this version cannot read: %s", error)
            finally:
                was_up = self._loads is not None
                self._set_applied(0)
                self._set_loads(None)
            delay_s = FIRST_RETRY_S if was_up else min(2 * delay_s, LAST_RETRY_S)
            await asyncio.sleep(delay_s)

    async def _converse(self) -> None:
        with self._folder.link_address() as address:
            reader, writer = await asyncio.open_unix_connection(address, limit=messages.MAX_LINE_BYTES)
        sender = asyncio.create_task(self._send_routes(writer))
        try:
            while True:
                match messages.decode_from_gateway(await reader.readuntil()):
                    case messages.Applied(serial):
                        self._set_applied(serial)
                    case messages.Loads(by_endpoint_id):
                        self._set_loads(by_endpoint_id)
        finally:
            sender.cancel()
            writer.transport.abort()

    async def _send_routes(self, writer: asyncio.StreamWriter) -> None:
        # The reading side sees a lost connection too, and deals with it.
        with suppress(OSError):
            while True:
                self._unsent.clear()
                if latest := self._latest:
                    writer.write(messages.encode(latest))
                    await writer.drain()
                await self._unsent.wait()

    def _set_applied(self, serial: int) -> None:
        with self._state:
            self._applied_serial = serial
            self._state.notify_all()

    def _set_loads(self, loads: Mapping[str, int] | None) -> None:
        changed = loads != self._loads
        self._loads = loads
        if changed and not self._closed:
            try:
                self._on_change()
            except Exception:
                log.exception("The gateway link's listener failed.")
