"""Opening a log as its user, so that a link or a FIFO in its place gains them nothing."""

import os
import socket
import stat

from gpupool.engines.local.launcher.accounts import Account
from gpupool.engines.local.launcher.children import fork
from gpupool.engines.local.launcher.folders import FOLDER_FLAGS


def send_log(connection: socket.socket, work_fd: int, folder: str, name: str, account: Account) -> int:
    """A child answers the request, with the descriptor if there is such a log. Returns its pid."""

    def answer() -> None:
        account.become()
        socket.send_fds(connection, [b"{}\n"], _open_regular(work_fd, folder, name))

    return fork(answer, [connection.fileno(), work_fd])


def _open_regular(work_fd: int, folder: str, name: str) -> list[int]:
    try:
        folder_fd = os.open(folder, FOLDER_FLAGS, dir_fd=work_fd)
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder_fd)
    except OSError:
        return []
    return [fd] if stat.S_ISREG(os.fstat(fd).st_mode) else []
