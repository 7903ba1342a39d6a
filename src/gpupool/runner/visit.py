"""One visit to a task, in a process of its own: a command beside the task's, or a connection to a port."""

import contextlib
import hmac
import json
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Iterator

from gpupool.domain.wire import frames
from gpupool.runner.command import CannotStart
from gpupool.runner.guests import Connection, Guest, Piped, Program, Typed
from gpupool.runner.spec import Setting

_LOOK_EVERY_MS = 50
_REQUEST_PATIENCE_S = 30.0
# What a command leaves running may keep its output open, and go on writing.
_LAST_OUTPUT_BYTES = 1 << 20
_LAST_OUTPUT_S = 0.1


def serve(fd: int, key: str | None, setting: Setting) -> None:
    """Called with every signal blocked."""
    is_stopping = threading.Event()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, lambda *_: is_stopping.set())
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    visitor = socket.socket(fileno=fd)
    try:
        _serve(visitor, key, setting, is_stopping)
    except Exception as error:
        problem = error.problem if isinstance(error, CannotStart) else f"its runner failed: {error!r}"
        visitor.sendall(frames.to_line(frames.PROBLEM, os.fsencode(problem)))


def _serve(visitor: socket.socket, key: str | None, setting: Setting, is_stopping: threading.Event) -> None:
    visitor.settimeout(_REQUEST_PATIENCE_S)
    lines = visitor.makefile("rb")
    if key is not None and not hmac.compare_digest(lines.readline(1024), f"{key}\n".encode()):
        return
    heard = _frames_of(iter(lambda: lines.readline(frames.MAX_LINE_BYTES), b""))
    wanted = json.loads(next(heard)[1])
    visitor.settimeout(None)
    guest: Guest
    if wanted["port"]:
        guest = Connection(wanted["port"])
    else:
        guest = (Typed if wanted["terminal"] else Piped)(setting, wanted["command"], wanted["terminal"])
    threading.Thread(target=_carry_input, args=(heard, guest), daemon=True).start()
    try:
        status = _carry_output(visitor, guest, is_stopping)
    except OSError:
        if isinstance(guest, Program):
            guest.hang_up()
    else:
        visitor.sendall(frames.to_line(frames.EXIT, b"%d" % status))


def _frames_of(lines: Iterator[bytes]) -> Iterator[frames.Frame]:
    return filter(None, map(frames.from_line, lines))


def _carry_input(heard: Iterator[frames.Frame], guest: Guest) -> None:
    with contextlib.suppress(OSError):
        for kind, data in heard:
            # A command need not read its input.
            with contextlib.suppress(OSError, ValueError, OverflowError):
                guest.take(kind, data)


def _carry_output(visitor: socket.socket, guest: Guest, is_stopping: threading.Event) -> int:
    """Raises `OSError` when the visitor has gone."""
    outputs, poll = dict(guest.outputs), select.poll()
    poll.register(visitor, select.POLLRDHUP)
    for fd in outputs:
        poll.register(fd, select.POLLIN)

    def pass_on(timeout_ms: float) -> int:
        passed_bytes = 0
        for fd, _ in poll.poll(timeout_ms):
            if fd not in outputs:
                raise ConnectionResetError
            if data := _read(fd):
                visitor.sendall(frames.to_line(outputs[fd], data))
                passed_bytes += len(data)
            else:
                poll.unregister(fd)
                del outputs[fd]
        return passed_bytes

    while (status := guest.status(has_output=bool(outputs))) is None:
        if is_stopping.is_set():
            guest.stop()
        pass_on(_LOOK_EVERY_MS if outputs else 5)
    left_bytes, quiet_at = _LAST_OUTPUT_BYTES, time.monotonic() + _LAST_OUTPUT_S
    while outputs and left_bytes > 0:
        left_bytes -= (passed_bytes := pass_on(5))
        if not passed_bytes and time.monotonic() > quiet_at:
            break
    return status


def _read(fd: int) -> bytes:
    try:
        return os.read(fd, frames.PIECE_BYTES)
    except OSError:  # which is how a terminal says that it has been closed
        return b""
