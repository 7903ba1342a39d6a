"""The gateway's working process: it serves the socket that its supervisor holds."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import sys
import time
from pathlib import Path

import uvloop

from gpupool.gateway import limits
from gpupool.gateway.admission import Admission
from gpupool.gateway.clients.certificate import Certificate
from gpupool.gateway.clients.connections import Connections
from gpupool.gateway.clients.listener import Listener
from gpupool.gateway.counting.outbox import Outbox
from gpupool.gateway.counting.recorder import Recorder
from gpupool.gateway.counting.spool import Spool
from gpupool.gateway.folder import GatewayFolder
from gpupool.gateway.handler import Handler
from gpupool.gateway.links import messages
from gpupool.gateway.links.link_server import LinkServer
from gpupool.gateway.links.peers import Peers
from gpupool.gateway.routing_table import RoutingTable
from gpupool.gateway.supervisor import DRAIN_SIGNAL

FIRST_CONTACT_TIMEOUT_S = 1.0
DRAIN_POLL_S = 0.05
LAST_CUTS_S = 1.0


class Worker:
    def __init__(self, folder: GatewayFolder, certificate: Certificate | None) -> None:
        peers = Peers()
        self._certificate = certificate
        self._connections = Connections(uses_tls=certificate is not None)
        self._table = RoutingTable(lambda health: peers.send(messages.Health(health)))
        self._outbox = Outbox(Spool(folder.spool), peers)
        self._recorder = Recorder(peers, self._outbox, self._table.queued)
        self._link = LinkServer(folder, self._table, peers, self._recorder.meter, self._outbox)
        self._must_end = asyncio.Event()

    async def serve(self, listening: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._must_end.set)
        loop.add_signal_handler(DRAIN_SIGNAL, self._begin_drain)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {DRAIN_SIGNAL})
        self._link.restore_routes()
        await self._link.listen()
        # After a restart the backlog may hold more requests than a queue does, for replicas that are ready.
        await self._table.wait_for_first_contact(FIRST_CONTACT_TIMEOUT_S)
        handler = Handler(self._table, Admission(self._table, self._recorder))
        listener = Listener(listening, self._connections, handler.handle, self._certificate)
        await self._must_end.wait()
        listener.close()
        await self._cut_requests()
        await self._outbox.close()

    def _begin_drain(self) -> None:
        if not self._connections.is_draining:
            self._connections.is_draining = True
            self._end_when_quiet(time.monotonic())

    def _end_when_quiet(self, began_s: float) -> None:
        quiet_s = time.monotonic() - max(began_s, self._recorder.last_end_s)
        if self._connections.are_idle and quiet_s >= limits.DRAIN_QUIET_S:
            self._must_end.set()
        else:
            asyncio.get_running_loop().call_later(DRAIN_POLL_S, self._end_when_quiet, began_s)

    async def _cut_requests(self) -> None:
        """Rather than just exiting, so that their tokens are counted."""
        for client in list(self._connections.open):
            client.drop()
        deadline_s = time.monotonic() + LAST_CUTS_S
        while self._recorder.meter.current and time.monotonic() < deadline_s:
            await asyncio.sleep(0.001)


async def _serve(folder: GatewayFolder, listening: socket.socket, tls: list[Path]) -> None:
    await Worker(folder, Certificate(*tls) if tls else None).serve(listening)
    # All that matters is on disk. Unwinding the loop would only log its cancelled tasks.
    os._exit(0)


def main(root: Path, listener: int, tls: list[Path]) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    # Each stream takes two descriptors, and the usual soft limit is 1,024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Keeps the imported modules out of every later collection, which would stall all streams.
    gc.freeze()
    # Requests leave few cycles behind, so the usual 700 only spends time on those that are in flight.
    gc.set_threshold(10_000)
    uvloop.run(_serve(GatewayFolder(root), socket.socket(fileno=listener), tls))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), [Path(each) for each in sys.argv[3:]])
