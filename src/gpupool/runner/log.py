"""A task's log. The command writes to the file itself, so no output passes through the runner."""

from __future__ import annotations

import os

KEEP_BYTES = 256 << 20

_HOLE_STEP_BYTES = 1 << 20


class Log:
    def __init__(self, path: str, keep_bytes: int) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
        self.fd = os.open(path, flags, 0o600)
        os.set_blocking(self.fd, True)
        self._keep_bytes = keep_bytes
        self._dropped_bytes = 0

    def note(self, message: str) -> None:
        try:
            os.write(self.fd, f"gpupool: {message}\n".encode(errors="replace"))
        except OSError:
            return  # a full disk must not end the work

    def trim(self) -> None:
        excess_bytes = os.fstat(self.fd).st_size - self._keep_bytes
        excess_bytes -= excess_bytes % _HOLE_STEP_BYTES
        if excess_bytes <= 0 or excess_bytes == self._dropped_bytes:
            return
        from gpupool.runner.syscalls import punch_hole

        self._dropped_bytes = excess_bytes
        try:
            punch_hole(self.fd, excess_bytes)
        except OSError:
            return  # this file system has no holes, and keeps the whole log
