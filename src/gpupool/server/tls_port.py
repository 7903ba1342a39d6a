"""The API's and console's second port, with TLS. Commands on this machine keep the plain one on loopback."""

import asyncio
import socket
import ssl
from contextlib import ExitStack
from typing import NamedTuple

import uvicorn

from gpupool.gateway.clients.certificate import Certificate
from gpupool.gateway.process import TlsFiles
from gpupool.gateway.tls import load_context
from gpupool.server.footing import listen

_HANDSHAKE_TIMEOUT_S = 10.0


class TlsPort(NamedTuple):
    listener: socket.socket
    context: ssl.SSLContext


def open_tls_port(files: TlsFiles, port: int, stack: ExitStack) -> TlsPort:
    context, latest = load_context(files.certificate, files.key), Certificate(files.certificate, files.key)

    def use_latest(connection: ssl.SSLObject, name: str | None, first: ssl.SSLContext) -> None:
        connection.context = latest.context() or first

    # It is called for every handshake, whether or not that names a host.
    context.sni_callback = use_latest
    return TlsPort(stack.enter_context(listen("0.0.0.0", port, "--tls-port")), context)


class ServerWithTls(uvicorn.Server):
    """Both ports are on one event loop, to which the console's streams and limits belong."""

    def __init__(self, config: uvicorn.Config, port: TlsPort | None) -> None:
        super().__init__(config)
        self._port = port

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._port:
            state = {
                "config": self.config,
                "server_state": self.server_state,
                "app_state": self.lifespan.state,
            }
            self.servers.append(
                await asyncio.get_running_loop().create_server(
                    lambda: self.config.http_protocol_class(**state),
                    sock=self._port.listener,
                    ssl=self._port.context,
                    ssl_handshake_timeout=_HANDSHAKE_TIMEOUT_S,
                )
            )
