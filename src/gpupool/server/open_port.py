"""The server of a TLS port that is open to a cluster's whole network."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

FIRST_REQUEST_S = 10.0
_LONGEST_HEAD_BYTES = 8192


class _Connection(H11Protocol):
    """Left to itself, uvicorn would wait for a first request for ever."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.loop.call_later(FIRST_REQUEST_S, lambda: self.cycle is None and transport.abort())

    def shutdown(self) -> None:
        # A machine repeats whatever was not answered, so there is nothing to wait for.
        self.transport.abort()


def open_server(app: Callable[..., object], certificate: Path, idle_s: int) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=_Connection,
        h11_max_incomplete_event_size=_LONGEST_HEAD_BYTES,
        ssl_certfile=certificate,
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
