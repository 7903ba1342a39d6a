"""The monitor's end of its probe. Nothing here waits for the probe to end, which it may never do."""

import os
import select
import subprocess
import time
from pathlib import Path

import msgspec

from gpupool.agent.telemetry import lifetime
from gpupool.agent.telemetry.plan import Answer, MonitorFolder, Plan

LENGTH_BYTES = 4
_FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 60.0

_decoder = msgspec.msgpack.Decoder(Answer)


class ProbeGone(Exception):
    pass


class ProbeLink:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._lock = MonitorFolder(Path(plan.folder)).probe_lock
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
        if time.monotonic() < self._start_due_s:
            return
        if self._child:
            self._child.poll()
        # The probe inherits the lock, so one that is stuck is noticed by later monitors too.
        lock_fd = lifetime.hold(self._lock, wait=False)
        (questions, asking), (answers, answering) = os.pipe(), os.pipe()
        self._pipes, self._unread, self._started_s = (asking, answers), b"", time.monotonic()
        try:
            self._child = subprocess.Popen(
                lifetime.command_for("probe", msgspec.json.encode(self._plan).decode(), os.getpid()),
                stdin=questions,
                stdout=answering,
                pass_fds=[lock_fd],
            )
        finally:
            for fd in (lock_fd, questions, answering):
                os.close(fd)

    def ask(self) -> None:
        assert self._pipes
        try:
            os.write(self._pipes[0], b"?")
        except BrokenPipeError:
            raise ProbeGone from None

    def answer(self, timeout_s: float) -> Answer | None:
        assert self._pipes
        while select.select([self._pipes[1]], [], [], timeout_s)[0]:
            if not (data := os.read(self._pipes[1], 1 << 16)):
                raise ProbeGone
            self._unread += data
            if len(self._unread) >= LENGTH_BYTES + int.from_bytes(self._unread[:LENGTH_BYTES]):
                message, self._unread = self._unread[LENGTH_BYTES:], b""
                try:
                    return _decoder.decode(message)
                except msgspec.DecodeError as error:
                    return Answer(problem=f"the GPUs' figures make no sense: {error}"[:255])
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
