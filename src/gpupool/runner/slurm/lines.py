"""Lines over pipes and sockets, without ever blocking the loop."""

from __future__ import annotations

import os
import select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gpupool.runner.loop import Loop

_LONGEST_LINE_BYTES = 16 << 20


class LineReader:
    """Owns the descriptor. `on_end` is called when the other side has closed it."""

    def __init__(
        self, loop: Loop, fd: int, on_line: Callable[[str], None], on_end: Callable[[], None] = lambda: None
    ) -> None:
        self._loop = loop
        self._fd: int | None = fd
        self._on_line = on_line
        self._on_end = on_end
        self._unread = b""
        os.set_blocking(fd, False)
        loop.watch(fd, self.read)

    def read(self) -> None:
        while self._fd is not None:
            try:
                data = os.read(self._fd, 1 << 16)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data or len(self._unread) > _LONGEST_LINE_BYTES:
                self.close()
                self._on_end()
                return
            *lines, self._unread = (self._unread + data).split(b"\n")
            for line in lines:
                if self._fd is not None:
                    self._on_line(line.decode(errors="replace"))

    def close(self) -> None:
        if self._fd is not None:
            self._loop.unwatch(self._fd)
            os.close(self._fd)
            self._fd = None


class LineWriter:
    """Owns the descriptor. What nobody is left to read is dropped."""

    def __init__(self, loop: Loop, fd: int) -> None:
        self._loop = loop
        self._fd: int | None = fd
        self._unwritten = b""
        os.set_blocking(fd, False)

    def write(self, line: str) -> None:
        self._unwritten += f"{line}\n".encode()
        self._flush()

    def close(self) -> None:
        if self._fd is not None:
            self._loop.unwatch(self._fd)
            os.close(self._fd)
            self._fd = None

    def _flush(self) -> None:
        if self._fd is None:
            return
        try:
            self._unwritten = self._unwritten[os.write(self._fd, self._unwritten) :]
        except BlockingIOError:
            pass
        except OSError:
            self._unwritten = b""
        if self._unwritten:
            self._loop.watch(self._fd, self._flush, select.POLLOUT)
        else:
            self._loop.unwatch(self._fd)
