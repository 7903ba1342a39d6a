"""The gateway's working process: it serves the socket that its supervisor holds."""

import asyncio
import gc
import logging
import resource
import socket
import sys
from pathlib import Path

import uvloop
from aiohttp import web
from aiohttp.http import HttpProcessingError

from gpupool.gateway import limits
from gpupool.gateway.folder import GatewayFolder
from gpupool.gateway.handler import Handler
from gpupool.gateway.link_server import LinkServer
from gpupool.gateway.routing_table import RoutingTable
from gpupool.gateway.tls import load_context

FIRST_CONTACT_TIMEOUT_S = 1.0


async def serve(folder: GatewayFolder, listener: socket.socket, tls: list[Path]) -> None:
    table = RoutingTable()
    link = LinkServer(folder, table)
    link.restore_routes()
    await link.listen()
    # After a restart the backlog may hold more requests than a queue does, for replicas that are ready.
    await table.wait_for_first_contact(FIRST_CONTACT_TIMEOUT_S)
    http = web.Server(
        Handler(table, link.meter).handle,
        handler_cancellation=True,
        access_log=None,
        auto_decompress=False,
        keepalive_timeout=limits.IDLE_CLIENT_TIMEOUT_S,
    )
    loop = asyncio.get_running_loop()
    context = load_context(*tls) if tls else None
    server = await loop.create_server(http, sock=listener, ssl=context, backlog=limits.LISTEN_BACKLOG)
    await server.serve_forever()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Malformed requests stay out of the log: they may quote a key, and anyone could fill the disk."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


def main(root: Path, listener: int, tls: list[Path]) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    # Each stream takes two descriptors, and the usual soft limit is 1,024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Keeps the imported modules out of every later collection, which would stall all streams.
    gc.freeze()
    uvloop.run(serve(GatewayFolder(root), socket.socket(fileno=listener), tls))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), [Path(each) for each in sys.argv[3:]])
