"""Forking the launcher, which has one thread and so may."""

import os
import signal
import traceback
from collections.abc import Callable, Iterable

_HIGHEST_FD = 2**31 - 1


def fork(work: Callable[[], object], keep_fds: Iterable[int] = ()) -> int:
    """The child has every signal blocked, and no descriptor but stdio and those kept: never the lock."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if pid := os.fork():
            return pid
        status = 1
        try:
            signal.set_wakeup_fd(-1)
            lowest = 3
            for fd in (*sorted(keep_fds), _HIGHEST_FD):
                if lowest < fd:
                    os.closerange(lowest, fd)
                lowest = fd + 1
            work()
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
