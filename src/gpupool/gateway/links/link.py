"""The control plane's end of its links: to the gateway beside it, and to any further ones."""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

from gpupool.domain.wire.routes import Routes
from gpupool.domain.wire.traffic import ReplicaHealth, TrafficSink
from gpupool.gateway.folder import GatewayFolder
from gpupool.gateway.links import messages
from gpupool.gateway.links.link_peer import Peer

FIRST_RETRY_S = 0.02
LAST_RETRY_S = 0.25

log = logging.getLogger(__name__)


class _View(NamedTuple):
    loads: Mapping[str, int] | None = None
    health: ReplicaHealth = ReplicaHealth()
    reaches_own: bool = False


class GatewayLink:
    """Any thread may call it. `on_change` runs on the link's own thread, and must not block."""

    def __init__(self, folder: Path, on_change: Callable[[], None]) -> None:
        self.sink: TrafficSink | None = None
        """Until there is one, gateways keep their tallies."""
        self._folder = GatewayFolder(folder)
        self._on_change = on_change

        self._state = threading.Condition()
        self._latest: messages.Publish | None = None
        self._peers: tuple[Peer, ...] = ()
        self._view = _View()
        self._closed = False

        self._loop = asyncio.new_event_loop()
        self._chores: list[asyncio.Task[None]] = []
        self._task = self._loop.create_task(self._stay_connected())
        self._thread = threading.Thread(target=self._run, name="gateway-link", daemon=True)
        self._thread.start()

    def publish(self, routes: Routes) -> None:
        """Never blocks. Routes equal to the latest are not sent again."""
        with self._state:
            # The pool's own counts also while it restarts, so that the others' shares do not jump.
            routes = replace(routes, gateways=1 + len(self.further_gateways()))
            if self._closed or (self._latest and self._latest.routes == routes):
                return
            self._latest = messages.Publish(self._latest.serial + 1 if self._latest else 1, routes)
            for peer in self._peers:
                self._loop.call_soon_threadsafe(peer.has_unsent.set)

    def wait_applied(self, timeout_s: float) -> bool:
        """Whether the pool's own gateway, and every further one that is connected, has saved and uses the
        routes published before this call (or later ones)."""
        with self._state:
            serial = self._latest.serial if self._latest else 0

            def is_applied() -> bool:
                has_own = any(peer.name is None for peer in self._peers)
                return not serial or (has_own and all(peer.applied_serial >= serial for peer in self._peers))

            self._state.wait_for(lambda: self._closed or is_applied(), timeout_s)
            return is_applied()

    def loads(self) -> Mapping[str, int] | None:
        """Requests in flight plus queued, by endpoint id; absent means 0. None while none is connected."""
        return self._view.loads

    def health(self) -> ReplicaHealth:
        return self._view.health

    @property
    def reaches_own(self) -> bool:
        return self._view.reaches_own

    def further_gateways(self) -> list[tuple[str, str]]:
        """The name and URL of each that is connected."""
        return [(peer.name, peer.url) for peer in self._peers if peer.name is not None]

    def run(self, work: Coroutine[object, object, None]) -> None:
        """On the link's thread, until it ends or the link closes."""
        # A loop holds its tasks only weakly.
        self._loop.call_soon_threadsafe(lambda: self._chores.append(self._loop.create_task(work)))

    async def converse(
        self, name: str | None, url: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """With a gateway that has proved who it is, on the link's thread."""
        peer = Peer(name, url, lambda: self._latest, lambda: self.sink, self._take_stock)
        self._set_peers((*self._peers, peer))
        try:
            await peer.converse(reader, writer)
        finally:
            self._set_peers(tuple(other for other in self._peers if other is not peer))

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
            # Otherwise the gateway is down or restarting, as `reaches_own` tells the caller.
            with suppress(OSError):
                with self._folder.link_address() as address:
                    streams = await asyncio.open_unix_connection(address, limit=messages.MAX_LINE_BYTES)
                began_s = self._loop.time()
                await self.converse(None, "", *streams)
                delay_s = FIRST_RETRY_S if self._loop.time() - began_s > LAST_RETRY_S else delay_s
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, LAST_RETRY_S)

    def _set_peers(self, peers: tuple[Peer, ...]) -> None:
        with self._state:
            self._peers = peers
            if self._latest:
                self.publish(self._latest.routes)
        self._take_stock()

    def _take_stock(self) -> None:
        heard = [peer for peer in self._peers if peer.loads is not None]
        loads = sum((Counter(peer.loads) for peer in heard), Counter[str]())
        health = reduce(or_, (peer.health for peer in heard), ReplicaHealth())
        view = _View(dict(loads) if heard else None, health, any(peer.name is None for peer in heard))
        with self._state:
            changed, self._view = view != self._view, view
            self._state.notify_all()
        if changed and not self._closed:
            try:
                self._on_change()
            except Exception:
                log.exception("The gateway link's listener failed.")
