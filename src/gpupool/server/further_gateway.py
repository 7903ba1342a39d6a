"""The process of `gpupool gateway`: it keeps a gateway running here, and linked to its control plane."""

import asyncio
import fcntl
import logging
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpupool.domain.errors import Conflict, Unauthenticated
from gpupool.domain.wire.gateway_credential import GatewayCredential
from gpupool.gateway.folder import GatewayFolder
from gpupool.gateway.links.remote_bridge import Bridge
from gpupool.gateway.process import ensure_gateway, stop_gateway
from gpupool.server.gateway_keeper import tls_files

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class GatewayRequest:
    folder: Path
    host: str
    port: int
    certificate: str | None
    key: str | None
    drain_s: float


def serve(credential: GatewayCredential, request: GatewayRequest) -> None:
    """Until it is signalled, or its credential is refused. If it is killed, the gateway goes on."""
    with _sole_keeper(request.folder) as instance:
        _serve(credential, request, instance)


@contextmanager
def _sole_keeper(folder: Path) -> Iterator[str]:
    """Gives the folder's lasting id."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "instance").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict("`gpupool gateway` is already running here with this credential") from None
        file.seek(0)
        if not (instance := file.read()):
            print(instance := secrets.token_hex(8), end="", file=file, flush=True)
        yield instance


def _serve(credential: GatewayCredential, request: GatewayRequest, instance: str) -> None:
    tls = tls_files(request.certificate, request.key, "--cert", "--key")
    running = ensure_gateway(request.folder, request.host, request.port, tls)
    if (
        request.port not in (0, running.port)
        or request.host != running.host
        or bool(tls) != bool(running.tls)
    ):
        _log.warning(
            "a gateway was still running here, and keeps its address. Stop and start this to move it"
        )
    _log.info("serving on %s", running.url)
    is_everywhere = running.host in ("0.0.0.0", "::")
    url = replace(running, host=socket.gethostname()).url if is_everywhere else running.url
    is_ending = False

    def revive() -> str:
        if not is_ending:
            ensure_gateway(request.folder, running.host, running.port, running.tls)
        return url

    async def stay_until_signalled() -> None:
        nonlocal is_ending
        signalled = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        bridge = asyncio.create_task(Bridge(request.folder, credential, instance, revive).run())
        bridge.add_done_callback(lambda _: signalled.set())
        await signalled.wait()
        is_ending = True
        drain_s = 0 if bridge.done() else request.drain_s
        _log.info("stopping; open requests have %g s to end", drain_s)
        # Linked meanwhile, so that it still learns of replicas and hands in its counts.
        await asyncio.to_thread(stop_gateway, request.folder, drain_s)
        bridge.cancel()
        with suppress(asyncio.CancelledError):
            await bridge

    try:
        asyncio.run(stay_until_signalled())
    except Unauthenticated:
        GatewayFolder(request.folder).routes.unlink(missing_ok=True)
        raise
    finally:
        stop_gateway(request.folder)
