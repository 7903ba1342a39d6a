"""Reading a visit's stream of `domain.wire.frames` to its end."""

import contextlib
import socket
from collections.abc import Callable

from gpupool.domain.errors import Unavailable
from gpupool.domain.printable import printable
from gpupool.domain.wire import frames

_KEPT_COMPLAINTS = 3


class CutShort(Unavailable):
    """The stream ended, and nobody said why."""


class Complaints:
    """Lines that are no frames, such as srun's own."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def note(self, line: bytes) -> None:
        if not line.startswith(b"@"):
            text = printable(line[:300].decode(errors="replace").strip(), " ")
            self._lines = [*self._lines, text][-_KEPT_COMPLAINTS:]

    def __str__(self) -> str:
        return "; ".join(filter(None, self._lines))


class ErrorOutput:
    """The start of what the command itself wrote to stderr."""

    def __init__(self, kept_bytes: int) -> None:
        self._kept_bytes = kept_bytes
        self._start = b""

    def note(self, data: bytes) -> None:
        self._start += data[: self._kept_bytes - len(self._start)]

    def first_line(self) -> str:
        return printable(self._start.decode(errors="replace").strip().partition("\n")[0], " ")


def follow(stream: socket.socket, on_output: Callable[[bytes, bytes], object]) -> int:
    """Returns the exit status. Raises `Unavailable` if there is none."""
    complaints = Complaints()
    with stream.makefile("rb") as lines:
        while True:
            line = b""
            with contextlib.suppress(OSError):
                line = lines.readline(frames.MAX_LINE_BYTES)
            if not line:
                raise CutShort(str(complaints) or "the connection ended")
            if (frame := frames.from_line(line)) is None:
                complaints.note(line)
            elif frame[0] == frames.PROBLEM:
                raise Unavailable(printable(frame[1][:1000].decode(errors="replace"), " "))
            elif frame[0] == frames.EXIT:
                return int(frame[1]) % 256 if frame[1].isdigit() and len(frame[1]) < 10 else 1
            else:
                on_output(*frame)


def feed(stream: socket.socket, read: Callable[[int], bytes]) -> None:
    """Sends all that `read` gives as input, and then its end. It stops when the other side has gone."""
    with contextlib.suppress(OSError):
        while data := read(frames.PIECE_BYTES):
            stream.sendall(frames.to_line(frames.INPUT, data))
        stream.sendall(frames.to_line(frames.INPUT, b""))


def hang_up(connection: socket.socket) -> None:
    """Unlike closing, it wakes a thread that waits on the connection."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
