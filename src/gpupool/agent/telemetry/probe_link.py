"""Both ends of the pipes between a monitor and its probe. Nothing waits for a probe, which may never end."""

import os
import select
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from gpupool.agent.telemetry import lifetime

_LENGTH_BYTES = 4
_FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 60.0


class ProbeGone(Exception):
    pass


def serve(answer: Callable[[bytes], bytes]) -> None:
    """In the probe. A question is one byte."""
    with open(os.dup(1), "wb") as answers:
        # The driver's library may print.
        os.dup2(2, 1)
        while question := os.read(0, 1):
            message = answer(question)
            answers.write(len(message).to_bytes(_LENGTH_BYTES) + message)
            answers.flush()


class ProbeLink:
    def __init__(self, command: Sequence[str], lock: Path, backs_off: bool = True) -> None:
        self._command, self._lock, self._backs_off = [*command, str(os.getpid())], lock, backs_off
        self._child: subprocess.Popen[bytes] | None = None
        self._pipes: tuple[int, int] | None = None
        self._unread = b""
        self._started_s = self._start_due_s = 0.0
        self._pause_s = _FIRST_PAUSE_S

    @property
    def is_running(self) -> bool:
        return self._pipes is not None

    def start(self) -> None:
        """Not too soon after the last. Raises `BlockingIOError` while any earlier probe is still there."""
        if self._backs_off and time.monotonic() < self._start_due_s:
            return
        if self._child:
            self._child.poll()
        # The probe inherits the lock, so one that is stuck is noticed by later monitors too.
        lock_fd = lifetime.hold(self._lock, wait=False)
        (questions, asking), (answers, answering) = os.pipe(), os.pipe()
        self._pipes, self._unread, self._started_s = (asking, answers), b"", time.monotonic()
        try:
            self._child = subprocess.Popen(
                self._command, stdin=questions, stdout=answering, pass_fds=[lock_fd]
            )
        finally:
            for fd in (lock_fd, questions, answering):
                os.close(fd)

    def ask(self, question: bytes = b"?") -> None:
        assert self._pipes
        try:
            os.write(self._pipes[0], question)
        except BrokenPipeError:
            raise ProbeGone from None

    def answer(self, timeout_s: float) -> bytes | None:
        assert self._pipes
        while select.select([self._pipes[1]], [], [], timeout_s)[0]:
            if not (data := os.read(self._pipes[1], 1 << 16)):
                raise ProbeGone
            self._unread += data
            if len(self._unread) >= _LENGTH_BYTES + int.from_bytes(self._unread[:_LENGTH_BYTES]):
                message, self._unread = self._unread[_LENGTH_BYTES:], b""
                return message
        return None

    def kill(self) -> None:
        if self._pipes is None:
            return
        if self._child:
            self._child.kill()
        for fd in self._pipes:
            os.close(fd)
        now_s = time.monotonic()
        if now_s - self._started_s > _LONGEST_PAUSE_S:
            self._pause_s = _FIRST_PAUSE_S
        self._pipes, self._start_due_s = None, now_s + self._pause_s
        self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
