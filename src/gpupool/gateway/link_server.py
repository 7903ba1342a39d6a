"""The gateway's end of the link: routes come in and are kept on disk, and loads go out."""

import asyncio
import logging
import os
import socket
from contextlib import suppress

import msgspec

from gpupool.domain.routes import Routes
from gpupool.gateway import messages
from gpupool.gateway.folder import GatewayFolder
from gpupool.gateway.load_meter import LoadMeter
from gpupool.gateway.routing_table import RoutingTable
from gpupool.home import write_private

SAVE_RETRY_S = 1.0
MAX_UNREAD_BYTES = 1 << 20

log = logging.getLogger(__name__)


class LinkServer:
    def __init__(self, folder: GatewayFolder, table: RoutingTable) -> None:
        self.meter = LoadMeter(self._report)
        self._folder = folder
        self._table = table
        self._peers: set[asyncio.StreamWriter] = set()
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
        self._peers.add(peer)
        try:
            _send(peer, messages.Loads(self.meter.reported))
            while True:
                published = messages.decode_to_gateway(await reader.readuntil())
                if isinstance(published, messages.Booked):
                    continue
                # Used before they are saved, so that a full disk cannot hold back a revocation.
                self._table.apply(published.routes)
                while not self._unsaved.empty():
                    self._unsaved.get_nowait()
                self._unsaved.put_nowait((published, peer))
        except (OSError, EOFError):
            return
        except (ValueError, asyncio.LimitOverrunError) as error:
            log.error("The control plane sent a message that this version cannot read: %s", error)
        finally:
            self._peers.discard(peer)
            peer.transport.abort()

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
                _send(peer, messages.Applied(published.serial))

    def _report(self, loads: dict[str, int]) -> None:
        for peer in self._peers:
            _send(peer, messages.Loads(loads))


def _send(peer: asyncio.StreamWriter, message: messages.Applied | messages.Loads) -> None:
    if peer.is_closing():
        return
    peer.write(messages.encode(message))
    # A frozen control plane must not cost memory. It reconnects when it thaws.
    if peer.transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
        peer.transport.abort()
