"""The gateway's end of the link: routes come in and are kept on disk, and the news of traffic goes out."""

import asyncio
import logging
import os
import socket
from contextlib import suppress

import msgspec

from gpupool.domain.wire.routes import Routes
from gpupool.domain.wire.traffic import ReplicaHealth
from gpupool.gateway.counting.outbox import Outbox
from gpupool.gateway.folder import GatewayFolder
from gpupool.gateway.links import messages
from gpupool.gateway.links.peers import Peers, send_to
from gpupool.gateway.load_meter import LoadMeter
from gpupool.gateway.routing_table import RoutingTable
from gpupool.home import write_private

SAVE_RETRY_S = 1.0

log = logging.getLogger(__name__)


class LinkServer:
    def __init__(
        self, folder: GatewayFolder, table: RoutingTable, peers: Peers, meter: LoadMeter, outbox: Outbox
    ) -> None:
        self._folder = folder
        self._table = table
        self._peers = peers
        self._meter = meter
        self._outbox = outbox
        self._unsaved: asyncio.Queue[tuple[messages.Publish, asyncio.StreamWriter]] = asyncio.Queue()

    def restore_routes(self) -> None:
        try:
            self._table.apply(msgspec.json.decode(self._folder.routes.read_bytes(), type=Routes))
        except FileNotFoundError:
            return
        except (OSError, ValueError) as error:
            log.error("The saved routes cannot be read; waiting for the control plane: %s", error)

    async def listen(self) -> None:
        self._saver = asyncio.create_task(self._keep_saving())
        with self._folder.link_address() as address:
            with suppress(FileNotFoundError):
                os.unlink(address)
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(address)
            self._server = await asyncio.start_unix_server(
                self._converse, sock=listener, limit=messages.MAX_LINE_BYTES
            )

    async def _converse(self, reader: asyncio.StreamReader, peer: asyncio.StreamWriter) -> None:
        self._peers.writers.add(peer)
        try:
            send_to(peer, messages.Loads(self._meter.reported))
            if self._table.health != ReplicaHealth():
                send_to(peer, messages.Health(self._table.health))
            self._outbox.send()
            while True:
                match messages.decode_to_gateway(await reader.readuntil()):
                    case messages.Booked() as booked:
                        self._outbox.confirm(booked)
                    case published:
                        self._apply(published, peer)
        except (OSError, EOFError):
            return
        except (ValueError, asyncio.LimitOverrunError) as error:
            log.error("The control plane sent a message that this version cannot read: %s", error)
        finally:
            self._peers.writers.discard(peer)
            peer.transport.abort()

    def _apply(self, published: messages.Publish, peer: asyncio.StreamWriter) -> None:
        # Used before they are saved, so that a full disk cannot hold back a revocation.
        self._table.apply(published.routes)
        while not self._unsaved.empty():
            self._unsaved.get_nowait()
        self._unsaved.put_nowait((published, peer))

    async def _keep_saving(self) -> None:
        failing = False
        while True:
            published, peer = await self._unsaved.get()
            try:
                # In a thread, because fsync would stall every stream.
                encoded = msgspec.json.encode(published.routes)
                await asyncio.to_thread(write_private, self._folder.routes, encoded)
            except OSError as error:
                if not failing:
                    log.error("The routes cannot be saved; trying on: %s", error)
                failing = True
                if self._unsaved.empty():
                    self._unsaved.put_nowait((published, peer))
                await asyncio.sleep(SAVE_RETRY_S)
            else:
                failing = False
                send_to(peer, messages.Applied(published.serial))
