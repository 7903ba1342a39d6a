"""Linux calls that `os` lacks. A plain job's runner imports this late or never: ctypes is slow to load."""

import ctypes
import os

_PR_SET_CHILD_SUBREAPER = 36
_PUNCH_HOLE_KEEP_SIZE = 3
_SYS_PIDFD_OPEN = 434

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(number: int, *arguments: int) -> int:
    return _checked(_libc.syscall(*map(ctypes.c_long, (number, *arguments))))


def become_subreaper() -> None:
    """Orphaned descendants become this process's children. It lasts across exec, but not across fork."""
    _checked(_libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))))


def punch_hole(fd: int, length_bytes: int) -> None:
    """Free the start of a file. Its size and the offsets of the rest stay."""
    _checked(_libc.fallocate(fd, _PUNCH_HOLE_KEEP_SIZE, ctypes.c_int64(0), ctypes.c_int64(length_bytes)))


def open_pidfd(pid: int) -> int:
    """Readable once the process has exited. Portable builds of Python leave `os.pidfd_open` out."""
    return syscall(_SYS_PIDFD_OPEN, pid, 0)
