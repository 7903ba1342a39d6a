"""Reading logs through descriptors that the launcher opened as their users."""

import errno
import os
import threading
import time
from collections.abc import Callable

from gpupool.engines.protocol import LogPiece, LogSource

_MOST_OPEN_LOGS = 64
# Reopened now and then, so that a log that was deleted or replaced is let go.
_REOPEN_AFTER_S = 30.0


class LogReader:
    """Safe for several threads."""

    def __init__(self, open_log: Callable[[LogSource], int | None]) -> None:
        self._open_log = open_log
        self._lock = threading.Lock()
        self._cache: dict[LogSource, tuple[int, float]] = {}

    def read(self, source: LogSource, offset: int, limit: int) -> LogPiece:
        if (fd := self._own_descriptor(source)) is None:
            return LogPiece(offset, b"")
        try:
            return _read_past_hole(fd, offset, limit)
        finally:
            os.close(fd)

    def close(self) -> None:
        with self._lock:
            while self._cache:
                os.close(self._cache.popitem()[1][0])

    def _own_descriptor(self, source: LogSource) -> int | None:
        """A duplicate, which stays open if another thread drops the cached one."""
        with self._lock:
            while self._cache:
                oldest = next(iter(self._cache))
                is_fresh = time.monotonic() - self._cache[oldest][1] < _REOPEN_AFTER_S
                if is_fresh and len(self._cache) <= _MOST_OPEN_LOGS:
                    break
                os.close(self._cache.pop(oldest)[0])
            if source in self._cache:
                return os.dup(self._cache[source][0])
        if (fd := self._open_log(source)) is not None:
            with self._lock:
                if source not in self._cache:
                    self._cache[source] = os.dup(fd), time.monotonic()
        return fd


def _read_past_hole(fd: int, offset: int, limit: int) -> LogPiece:
    start = _first_data(fd, offset)
    while start is not None:
        data = os.pread(fd, limit, start)
        # The runner may have dropped this very part meanwhile, and then it was read as zeros.
        if (kept_from := _first_data(fd, start)) == start:
            return LogPiece(start, data)
        start = kept_from
    return LogPiece(offset, b"")


def _first_data(fd: int, offset: int) -> int | None:
    try:
        return os.lseek(fd, offset, os.SEEK_DATA)
    except OverflowError:
        return None
    except OSError as error:
        if error.errno == errno.ENXIO:
            return None
        raise
