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

STOP_TIMEOUT_S = 5.0
_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True, slots=True)
class RunningGateway:
    pid: int
    """The supervisor's. It is also the id of the gateway's process group, which may outlive it."""
    host: str
    port: int

    @property
    def url(self) -> str:
        host = _LOOPBACK_OF_WILDCARD.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


def ensure_gateway(folder: Path, host: str, port: int) -> RunningGateway:
    """The folder's live gateway, whatever its address, or else a new one that is already listening."""
    files = GatewayFolder(folder.absolute())
    files.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _locked(files.change_lock) as change_lock:
        if running := _find(files):
            return running
        with _listen(host, port) as listener, _locked(files.life_lock) as life_lock:
            _start_supervisor(files, host, (listener.fileno(), life_lock, change_lock))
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


def stop_gateway(folder: Path) -> None:
    """End the gateway, cutting any open request, and return once its processes are gone."""
    if not folder.is_dir():
        return
    files = GatewayFolder(folder)
    with _locked(files.change_lock):
        if (running := _find(files)) is None:
            return
        # The life lock is held, so the group has a member, so its id cannot have been reused.
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(running.pid, signal_number)
            if _comes_true(lambda: not _is_held(files.life_lock) and not _has_members(running.pid)):
                return
        raise Unavailable(f"The gateway (process group {running.pid}) did not end after SIGKILL.")


def _find(files: GatewayFolder) -> RunningGateway | None:
    if not _is_held(files.life_lock):
        return None
    return RunningGateway(**json.loads(files.record.read_bytes()))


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


def _start_supervisor(files: GatewayFolder, host: str, descriptors: tuple[int, int, int]) -> None:
    command = [sys.executable, "-P", "-m", "gpupool.gateway.supervisor", str(files.root), host]
    with open(os.open(files.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as log:
        subprocess.run(
            [*command, *map(str, descriptors)],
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


def _comes_true(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + STOP_TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
