"""The agents' own TLS port, served on a thread of the control plane."""

import socket
import threading
from collections.abc import Callable
from pathlib import Path

from gpupool.api.agent_app import AgentApp
from gpupool.domain.health.report import HealthSink
from gpupool.domain.wire.agent_messages import HELLO_S
from gpupool.domain.wire.readings import ReadingSink
from gpupool.engines.slurm.carried.inbox import Inbox
from gpupool.engines.slurm.keyring import Keyring
from gpupool.server.agent_certificate import ensure_certificate
from gpupool.server.open_port import open_server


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
        self._server = open_server(self._app, certificate, idle_s=int(6 * HELLO_S))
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
