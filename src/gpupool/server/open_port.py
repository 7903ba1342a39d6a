"""The server of a TLS port that is open to a cluster's whole network."""

import asyncio
import resource
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gpupool.gateway.clients.encryption import Encryption
from gpupool.gateway.limits import READ_BYTES

FIRST_REQUEST_S = 10.0
_LONGEST_HEAD_BYTES = 8192


class _Connection(HttpToolsProtocol):
    """Left to itself, uvicorn would wait for a first request for ever, and take a head of any length."""

    unsent_bytes = 0
    _unparsed_bytes = 0
    """Since a head, a piece of a body or a request last came to its end."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(cast(asyncio.Transport, transport))
        self.loop.call_later(FIRST_REQUEST_S, lambda: self.cycle is None and self.drop())

    def receive(self, data: bytes) -> None:
        self._unparsed_bytes += len(data)
        self.data_received(data)
        if self._unparsed_bytes > _LONGEST_HEAD_BYTES:
            self.drop()

    def on_headers_complete(self) -> None:
        self._unparsed_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        super().on_body(body)

    def drop(self) -> None:
        self.transport.abort()

    def shutdown(self) -> None:
        # A machine repeats whatever was not answered, so there is nothing to wait for.
        self.drop()


def open_server(app: Callable[..., object], certificate: Path, idle_s: int) -> uvicorn.Server:
    # Each node keeps three connections, and the usual soft limit is 1,024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)

    class Encrypted(Encryption):
        """With the loop's own TLS, each connection would keep the buffers of its largest backlog."""

        buffer = memoryview(bytearray(READ_BYTES))

        def __init__(self, **arguments: Any) -> None:
            super().__init__(_Connection(**arguments), context)

        def get_buffer(self, sizehint: int) -> memoryview:
            return self.buffer

    config = uvicorn.Config(
        app,
        http=cast(type[asyncio.Protocol], Encrypted),
        log_config=None,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=idle_s,
        timeout_graceful_shutdown=5,
    )
    config.load()
    return uvicorn.Server(config)
