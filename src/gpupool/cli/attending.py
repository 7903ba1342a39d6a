"""Joins this process's stdin, stdout and terminal to a command that runs beside a task."""

import contextlib
import os
import re
import select
import signal
import socket
import termios
import threading
import tty
from collections.abc import Iterator

from gpupool.cli.terminal import leave_in_order_on_signals
from gpupool.client import remote, streams
from gpupool.client.transport import Transport
from gpupool.domain.errors import InvalidInput
from gpupool.domain.wire import frames
from gpupool.domain.wire.visit import TERMINAL_KIND_PATTERN, Terminal, Wanted

_USUAL_SIZE = 24, 80


def attend(
    transport: Transport, name: str, node: str | None, command: tuple[str, ...], has_tty: bool | None
) -> int:
    try:
        "".join(command).encode()
    except UnicodeError:
        raise InvalidInput("the command holds bytes that are not UTF-8") from None
    has_tty = (os.isatty(0) and os.isatty(1)) if has_tty is None else has_tty
    with (
        remote.visit(transport, name, node, Wanted(command, _terminal() if has_tty else None)) as stream,
        _raw() if has_tty and os.isatty(0) else contextlib.nullcontext(),
    ):
        resized, on_resize = os.pipe()
        if has_tty:
            signal.signal(signal.SIGWINCH, lambda *_: os.write(on_resize, b"."))
        threading.Thread(
            target=streams.feed, args=(stream, _Input(stream, resized).read), daemon=True
        ).start()
        return streams.follow(stream, _print)


class _Input:
    """New sizes go by the same thread as the keys, so that no frame lands inside another."""

    def __init__(self, stream: socket.socket, resized: int) -> None:
        self._stream = stream
        self._resized = resized

    def read(self, count: int) -> bytes:
        try:
            while self._resized in select.select([0, self._resized], [], [])[0]:
                os.read(self._resized, count)
                self._stream.sendall(frames.to_line(frames.SIZE, b"%d %d" % _size()))
            return os.read(0, count)
        except OSError:
            return b""


def _print(kind: bytes, data: bytes) -> None:
    fd = 2 if kind == frames.ERRORS else 1
    while data:
        select.select([], [fd], [])  # Another program may have left it non-blocking.
        data = data[os.write(fd, data) :]


def _terminal() -> Terminal:
    kind = os.environ.get("TERM", "")
    return Terminal(*_size(), kind) if re.match(TERMINAL_KIND_PATTERN, kind) else Terminal(*_size())


def _size() -> tuple[int, int]:
    for fd in (1, 0):
        with contextlib.suppress(termios.error):
            if all(size := termios.tcgetwinsize(fd)):
                return size
    return _USUAL_SIZE


@contextlib.contextmanager
def _raw() -> Iterator[None]:
    before = termios.tcgetattr(0)
    leave_in_order_on_signals()
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)
