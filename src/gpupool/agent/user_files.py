"""Reading files that any user may have made, and may be changing."""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from gpupool.domain.wire.agent_messages import KEPT_LOG_BYTES, LAST_OFFSET, MAX_LOG_BYTES, MAX_STATUS_BYTES

_SKIP_STEP_BYTES = 1 << 20


def is_sound(facts: os.stat_result) -> bool:
    """A second link, or leave for others to write, would let someone else speak in its owner's name."""
    others_write = facts.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return stat.S_ISREG(facts.st_mode) and facts.st_nlink == 1 and not others_write


@contextmanager
def opened(folder_fd: int, name: str, uid: int) -> Iterator[int]:
    """With that user's rights throughout. Raises `OSError` unless it is a sound file of theirs."""
    own_uid = os.geteuid()
    os.seteuid(uid)
    try:
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder_fd)
        try:
            if not is_sound(facts := os.fstat(fd)) or facts.st_uid != uid:
                raise PermissionError(name)
            yield fd
        finally:
            os.close(fd)
    finally:
        os.seteuid(own_uid)


def remove(folder_fd: int, name: str, uid: int) -> None:
    with suppress(OSError):
        facts = os.lstat(name, dir_fd=folder_fd)
        if facts.st_uid == uid:
            (os.rmdir if stat.S_ISDIR(facts.st_mode) else os.unlink)(name, dir_fd=folder_fd)


def last_line(fd: int) -> bytes | None:
    """The last whole one, without its newline, unless that is too long."""
    # Enough for half a line after it, and to see that a line cut at its start is too long.
    tail_bytes = 2 * MAX_STATUS_BYTES + 2
    start = max(os.fstat(fd).st_size - tail_bytes, 0)
    lines = os.pread(fd, tail_bytes, start).split(b"\n")[1 if start else 0 : -1]
    return lines[-1] if lines and 0 < len(lines[-1]) <= MAX_STATUS_BYTES else None


def log_piece(fd: int, offset: int, limit: int) -> tuple[int, bytes]:
    """Begins later than `offset` past a hole, or past what the control plane would not keep."""
    surplus = (os.fstat(fd).st_size - KEPT_LOG_BYTES) // _SKIP_STEP_BYTES * _SKIP_STEP_BYTES
    start = _first_data(fd, max(offset, surplus))
    while start is not None and start <= LAST_OFFSET - MAX_LOG_BYTES:
        data = os.pread(fd, limit, start)
        # The runner may have dropped this very part meanwhile, and then it was read as zeros.
        if (kept_from := _first_data(fd, start)) is None or kept_from == start:
            return start, data
        start = kept_from
    return offset, b""


def has_writer(fd: int) -> bool:
    """Linux refuses a read lease on a file that any process has open for writing."""
    try:
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        # Without leases, only a restart of the node is proof.
        return os.fstat(fd).st_mtime >= psutil.boot_time()
    fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def _first_data(fd: int, offset: int) -> int | None:
    try:
        return os.lseek(fd, offset, os.SEEK_DATA)
    except OSError as error:
        if error.errno == errno.ENXIO:
            return None
        raise
