"""Unix sockets in the launcher's folders. A socket's path may have only 107 bytes, and the home's more."""

import contextlib
import os
import socket
from pathlib import Path

from gpupool.engines.local.launcher.accounts import Account


def listen(folder_fd: int, name: str, service: Account | None) -> socket.socket:
    """Only the control plane's user can connect."""
    path = f"/proc/self/fd/{folder_fd}/{name}"
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    with contextlib.ExitStack() as on_failure:
        kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
        listener = on_failure.enter_context(socket.socket(socket.AF_UNIX, kind))
        listener.bind(path)
        os.chmod(path, 0o600)
        if service:
            os.chown(path, service.uid, service.gid)
        listener.listen(socket.SOMAXCONN)
        on_failure.pop_all()
    return listener


def connect_to(folder: Path, name: str, timeout_s: float) -> socket.socket:
    with contextlib.ExitStack() as on_failure:
        connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(timeout_s)
        folder_fd = os.open(folder, os.O_PATH | os.O_DIRECTORY)
        try:
            connection.connect(f"/proc/self/fd/{folder_fd}/{name}")
        finally:
            os.close(folder_fd)
        on_failure.pop_all()
    return connection
