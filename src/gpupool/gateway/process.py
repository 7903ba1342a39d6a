"""Start, find and stop the gateway of a folder."""

import errno
import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from gpupool.domain.errors import Unavailable
from gpupool.gateway.folder import GatewayFolder
from gpupool.gateway.limits import LISTEN_BACKLOG
from gpupool.gateway.supervisor import DRAIN_SIGNAL
from gpupool.gateway.tls import load_context

STOP_TIMEOUT_S = 5.0
_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True, slots=True)
class TlsFiles:
    certificate: Path
    """PEM: the gateway's own certificate, then any intermediate ones."""
    key: Path


@dataclass(frozen=True, slots=True)
class RunningGateway:
    pid: int
    """The supervisor's. It is also the id of the gateway's process group, which may outlive it."""
    host: str
    port: int
    tls: TlsFiles | None = None

    @property
    def url(self) -> str:
        host = _LOOPBACK_OF_WILDCARD.get(self.host, self.host)
        scheme = "https" if self.tls else "http"
        return f"{scheme}://[{host}]:{self.port}" if ":" in host else f"{scheme}://{host}:{self.port}"


def ensure_gateway(folder: Path, host: str, port: int, tls: TlsFiles | None = None) -> RunningGateway:
    """The folder's live gateway, whatever its address and TLS, or else a new one, already listening."""
    if tls:
        # Links stay unresolved, since a renewal may point them elsewhere.
        tls = TlsFiles(tls.certificate.absolute(), tls.key.absolute())
        load_context(tls.certificate, tls.key)
    files = GatewayFolder(folder.absolute())
    files.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _locked(files.change_lock) as change_lock:
        if running := _find(files):
            return running
        with _listen(host, port) as listener, _locked(files.life_lock) as life_lock:
            _start_supervisor(files, host, tls, (listener.fileno(), life_lock, change_lock))
    # The supervisor keeps the change lock until it has written its record, so this waits for that.
    if running := running_gateway(folder):
        return running
    raise Unavailable(f"The gateway did not start. See {files.log}.")


def running_gateway(folder: Path) -> RunningGateway | None:
    if not folder.is_dir():
        return None
    files = GatewayFolder(folder)
    with _locked(files.change_lock):
        return _find(files)


def stop_gateway(folder: Path, drain_s: float = 0) -> None:
    """End the gateway, and return once its processes are gone and its usage is in its spool.

    For up to `drain_s` it goes on serving, with /healthz at 503. Requests that are open after that are cut.
    """
    if not folder.is_dir():
        return
    files = GatewayFolder(folder)
    with _locked(files.change_lock):
        if (running := _find(files)) is None:
            return
        if drain_s <= 0:
            _end(files, running)
            return
        _signal(running, DRAIN_SIGNAL)
    # Without the lock, so that others can still look the gateway up.
    _comes_true(lambda: running_gateway(folder) != running, drain_s)
    with _locked(files.change_lock):
        if _find(files) == running:
            _end(files, running)
    _comes_true(lambda: not _has_members(running.pid), STOP_TIMEOUT_S)


def _end(files: GatewayFolder, running: RunningGateway) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        _signal(running, number)
        if _comes_true(lambda: not (_is_held(files.life_lock) or _has_members(running.pid)), STOP_TIMEOUT_S):
            return
    raise Unavailable(f"The gateway (process group {running.pid}) did not end after SIGKILL.")


def _signal(running: RunningGateway, number: signal.Signals) -> None:
    # The life lock is held, so the group has a member, so its id cannot have been reused.
    with suppress(ProcessLookupError):
        os.killpg(running.pid, number)


def _find(files: GatewayFolder) -> RunningGateway | None:
    if not _is_held(files.life_lock):
        return None
    record = json.loads(files.record.read_bytes())
    tls = TlsFiles(*map(Path, record["tls"])) if record.get("tls") else None
    return RunningGateway(record["pid"], record["host"], record["port"], tls)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=LISTEN_BACKLOG)
    except (OSError, OverflowError) as error:
        taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        raise Unavailable(
            f"The gateway cannot listen on port {port} of {host}: {'it is taken' if taken else error}. "
            "Choose another with --gateway-port; 0 picks a free one."
        ) from error


def _start_supervisor(
    files: GatewayFolder, host: str, tls: TlsFiles | None, descriptors: tuple[int, int, int]
) -> None:
    tls_paths = (tls.certificate, tls.key) if tls else ()
    command = [sys.executable, "-P", "-m", "gpupool.gateway.supervisor", str(files.root), host]
    with open(os.open(files.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as log:
        subprocess.run(
            [*command, *map(str, descriptors), *tls_paths],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=descriptors,
            cwd="/",
            umask=0o077,
            start_new_session=True,
            check=False,
        )


@contextmanager
def _locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Closes without unlocking, so that a child given the descriptor goes on holding the lock."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, mode)
        yield descriptor
    finally:
        os.close(descriptor)


def _is_held(path: Path) -> bool:
    try:
        with _locked(path, fcntl.LOCK_SH | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


def _has_members(group: int) -> bool:
    """Zombies do not count: in a container, nothing may ever reap them."""
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def _comes_true(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
