"""The agents' own TLS port, served on a thread of the control plane."""

import asyncio
import socket
import threading
from collections.abc import Callable
from pathlib import Path

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from gpupool.api.agent_app import AgentApp
from gpupool.domain.agent_messages import HELLO_S
from gpupool.domain.health.report import HealthSink
from gpupool.domain.readings import ReadingSink
from gpupool.engines.slurm.inbox import Inbox
from gpupool.engines.slurm.keyring import Keyring
from gpupool.server.agent_certificate import ensure_certificate

FIRST_REQUEST_S = 10.0
_LONGEST_HEAD_BYTES = 8192


class _Connection(H11Protocol):
    """The port is open to the cluster's network, and uvicorn would wait for a first request for ever."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.loop.call_later(FIRST_REQUEST_S, lambda: self.cycle is None and transport.abort())

    def shutdown(self) -> None:
        # An agent repeats whatever was not answered, so there is nothing to wait for.
        self.transport.abort()


class AgentListener:
    """`authenticate` gives the name of a secret's node, or raises `Unauthenticated`. It must not block."""

    def __init__(
        self,
        listener: socket.socket,
        folder: Path,
        inbox: Inbox,
        keyring: Keyring,
        authenticate: Callable[[str], str],
    ) -> None:
        certificate = folder / "agent-port.pem"
        self.fingerprint = ensure_certificate(certificate)
        self._app = AgentApp(authenticate, inbox.receive, keyring.hand_to)
        config = uvicorn.Config(
            self._app,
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
            timeout_keep_alive=int(6 * HELLO_S),
            timeout_graceful_shutdown=5,
        )
        config.load()
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="agents", daemon=True
        )
        self._thread.start()

    def carry_readings(self, sink: ReadingSink | None) -> None:
        """Without a sink, they wait on their nodes."""
        self._app.sink = sink

    def carry_health(self, sink: HealthSink | None) -> None:
        self._app.health_sink = sink

    def close(self) -> None:
        """Closes the socket too. Nothing reaches the inbox afterwards."""
        # Forced, or it would wait for a connection whose handshake ended after the others were shut down.
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()
