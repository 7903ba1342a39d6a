"""What a visit is connected to: a port, a command with pipes, or a command with a terminal."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import termios
from typing import Protocol, TypedDict

from gpupool.domain.wire import frames
from gpupool.runner.command import CANNOT_RUN, CannotStart
from gpupool.runner.processes import signal_group
from gpupool.runner.spec import Setting

_CONNECT_TIMEOUT_S = 10.0
_END_OF_INPUT = b"\x04"


class TerminalSpec(TypedDict):
    rows: int
    columns: int
    kind: str


class Guest(Protocol):
    outputs: dict[int, bytes]
    """The kind of frame for what is read from each descriptor."""

    def take(self, kind: bytes, data: bytes) -> None:
        """Called from another thread, and may block."""

    def status(self, has_output: bool) -> int | None:
        """None while it lasts."""

    def stop(self) -> None:
        """Called again and again once the task is stopping."""


class Connection:
    def __init__(self, port: int) -> None:
        for host in ("127.0.0.1", "::1"):
            with contextlib.suppress(OSError):
                self._socket = socket.create_connection((host, port), _CONNECT_TIMEOUT_S)
                break
        else:
            raise CannotStart(CANNOT_RUN, f"nothing listens on port {port}")
        self._socket.settimeout(None)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.outputs = {self._socket.fileno(): frames.OUTPUT}

    def take(self, kind: bytes, data: bytes) -> None:
        if kind == frames.INPUT:
            self._socket.sendall(data) if data else self._socket.shutdown(socket.SHUT_WR)

    def status(self, has_output: bool) -> int | None:
        return None if has_output else 0

    def stop(self) -> None:
        """What listens may be another's, and would hold the task for all of its grace."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


class Program:
    def __init__(
        self,
        setting: Setting,
        command: list[str],
        terminal: TerminalSpec | None,
        stdio: int,
    ) -> None:
        words, variables, folder = setting(command, terminal["kind"] if terminal else None)
        try:
            self._process = subprocess.Popen(
                words,
                bufsize=0,
                stdin=stdio,
                stdout=stdio,
                stderr=stdio,
                cwd=folder,
                env=variables,
                start_new_session=True,
                preexec_fn=lambda: _prepare(has_terminal=terminal is not None),
            )
        except OSError as error:
            raise CannotStart(CANNOT_RUN, f"cannot start it: {error.strerror}: {error.filename}") from None
        self._has_stopped = False

    def status(self, has_output: bool) -> int | None:
        code = self._process.poll()
        return code if code is None or code >= 0 else 128 - code

    def hang_up(self) -> None:
        signal_group(self._process.pid, signal.SIGHUP)


class Piped(Program):
    def __init__(self, setting: Setting, command: list[str], terminal: None) -> None:
        super().__init__(setting, command, terminal, subprocess.PIPE)
        stdin, stdout, stderr = self._process.stdin, self._process.stdout, self._process.stderr
        assert stdin is not None and stdout is not None and stderr is not None  # noqa: PT018
        self._stdin = stdin
        self.outputs = {stdout.fileno(): frames.OUTPUT, stderr.fileno(): frames.ERRORS}

    def take(self, kind: bytes, data: bytes) -> None:
        if kind == frames.INPUT:
            _write_all(self._stdin.fileno(), data) if data else self._stdin.close()

    def stop(self) -> None:
        if not self._has_stopped:
            self._has_stopped = True
            signal_group(self._process.pid, signal.SIGTERM)


class Typed(Program):
    def __init__(self, setting: Setting, command: list[str], terminal: TerminalSpec) -> None:
        self._master, slave = os.openpty()
        termios.tcsetwinsize(self._master, (terminal["rows"], terminal["columns"]))
        super().__init__(setting, command, terminal, slave)
        os.close(slave)
        self.outputs = {self._master: frames.OUTPUT}

    def take(self, kind: bytes, data: bytes) -> None:
        if kind == frames.INPUT:
            _write_all(self._master, data or _END_OF_INPUT)
        elif kind == frames.SIZE:
            rows, columns = map(int, data.split())
            termios.tcsetwinsize(self._master, (rows, columns))

    def stop(self) -> None:
        """What a shell has in the foreground gets its grace. The shell itself is hung up on after that."""
        with contextlib.suppress(OSError):
            foreground = os.tcgetpgrp(self._master) or self._process.pid
            is_at_a_prompt = foreground == self._process.pid and _controls_jobs(foreground)
            if is_at_a_prompt:
                self.hang_up()
            elif not self._has_stopped:
                signal_group(foreground, signal.SIGTERM)
            self._has_stopped = True


def _prepare(has_terminal: bool) -> None:
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    if has_terminal:
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _controls_jobs(pid: int) -> bool:
    """An interactive shell is known by ignoring the signal that suspends its jobs."""
    with open(f"/proc/{pid}/status") as status:
        ignored = next(int(line.split()[1], 16) for line in status if line.startswith("SigIgn:"))
    return bool(ignored >> (signal.SIGTSTP - 1) & 1)


def _write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]
