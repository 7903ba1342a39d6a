"""Keeps a gateway running beside the control plane."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

from gpupool.domain.errors import InvalidInput, PoolError
from gpupool.gateway.links.link import GatewayLink
from gpupool.gateway.process import TlsFiles, ensure_gateway, running_gateway, stop_gateway

_RETRY_S = 1.0

_log = logging.getLogger(__name__)


def tls_files(certificate: str | None, key: str | None, *flags: str) -> TlsFiles | None:
    """One file may hold both."""
    if certificate is None and key is not None:
        raise InvalidInput(f"{flags[1]} needs {flags[0]}")
    return None if certificate is None else TlsFiles(Path(certificate), Path(key or certificate))


class GatewayKeeper:
    def __init__(
        self, folder: Path, host: str, port: int, tls: TlsFiles | None, wake: Callable[[], object]
    ) -> None:
        self._folder = folder
        self._wake = wake
        self.calls_for_cycle: Callable[[], bool] = lambda: True
        self._has_news = threading.Event()
        self._is_closed = threading.Event()
        self.problem: str | None = None
        self.gateway = ensure_gateway(folder, host, port, tls)
        self.link = GatewayLink(folder, self._on_change)
        self._thread = threading.Thread(target=self._keep, name="gateway-keeper", daemon=True)
        self._thread.start()

    @property
    def pid(self) -> int | None:
        running = running_gateway(self._folder)
        return None if running is None else running.pid

    def close(self, stop: bool) -> None:
        self._is_closed.set()
        self._has_news.set()
        self._thread.join()
        self.link.close()
        if stop:
            stop_gateway(self._folder)

    def _on_change(self) -> None:
        self._has_news.set()
        if self.calls_for_cycle():
            self._wake()

    def _keep(self) -> None:
        while not self._is_closed.is_set():
            self._has_news.clear()
            if not self.link.reaches_own:
                self._revive()
                self._is_closed.wait(_RETRY_S)
            elif not self._is_closed.is_set():
                self.problem = None
                self._has_news.wait()

    def _revive(self) -> None:
        try:
            # On the port that it had, which its clients know.
            self.gateway = ensure_gateway(
                self._folder, self.gateway.host, self.gateway.port, self.gateway.tls
            )
        except (PoolError, OSError) as error:
            if self.problem is None:
                _log.error("the gateway could not be restarted: %s", error)
            self.problem = f"the gateway is down: {error}"
