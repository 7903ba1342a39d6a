"""The port that further gateways call. A pool that has none does not open it."""

import threading
from functools import partial

from gpupool.control.access import credentials
from gpupool.control.pool import Pool
from gpupool.domain.errors import Unavailable
from gpupool.domain.wire.agent_credential import AgentContact
from gpupool.gateway.links.link import GatewayLink
from gpupool.home import Home, write_private
from gpupool.server.footing import listen
from gpupool.server.settings import Settings

_LOOPBACK = "127.0.0.1"


class LinkPort:
    def __init__(self, home: Home, settings: Settings, pool: Pool, link: GatewayLink) -> None:
        self._folder = home.link
        # On one machine replicas listen on loopback, so a gateway elsewhere could not reach them.
        self._host = (settings.agent_host if settings.engine != "local" else None) or _LOOPBACK
        self._port = settings.link_port
        self._pool = pool
        self._link = link
        self._lock = threading.Lock()
        self._contact: AgentContact | None = None

    def open_if_needed(self) -> list[str]:
        """Returns warnings: the pool runs without its further gateways, as they do without it."""
        try:
            if credentials.gateway_names(self._pool):
                self.contact()
        except Unavailable as error:
            return [f"further gateways cannot connect: {error.message}"]
        return []

    def contact(self) -> AgentContact:
        with self._lock:
            try:
                self._contact = self._contact or self._open()
            except OSError as error:
                raise Unavailable(f"cannot use {error.filename or self._folder}: {error.strerror}") from None
            return self._contact

    def _open(self) -> AgentContact:
        from gpupool.gateway.links.remote_door import Door
        from gpupool.server.agent_certificate import ensure_certificate

        certificate, port_file = self._folder / "certificate.pem", self._folder / "port"
        fingerprint = ensure_certificate(certificate)
        door = Door(self._link, certificate, partial(credentials.authenticate_gateway, self._pool))
        # Every credential holds the port, so one that was picked freely is kept.
        kept = port_file.read_text(errors="replace") if port_file.exists() else ""
        port = self._port or (int(kept) if kept.isdecimal() else 0)
        everywhere = "::" if ":" in self._host else "0.0.0.0"
        listener = listen(self._host if self._host == _LOOPBACK else everywhere, port, "--link-port")
        port = listener.getsockname()[1]
        write_private(port_file, str(port).encode())
        self._link.run(door.serve(listener))
        return AgentContact(self._host, port, fingerprint)
