"""Locks that tell whether a process lives, and children that do not outlive their parent."""

import ctypes
import fcntl
import os
import signal
import sys
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def hold(path: Path, wait: bool = True) -> int:
    """The lock lasts until the descriptor is closed. Raises `BlockingIOError` rather than wait, if told."""
    fd = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        os.close(fd)
        raise
    return fd


def is_held(path: Path) -> bool:
    try:
        with path.open("rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def end_with(parent_pid: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, *map(ctypes.c_ulong, (signal.SIGKILL, 0, 0, 0)))
    if os.getppid() != parent_pid:
        sys.exit()


def command_for(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", f"{__package__}.{module}", *map(str, arguments)]
