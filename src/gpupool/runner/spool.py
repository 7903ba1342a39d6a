"""The spool: a file of JSON lines, each of them the task's whole status so far."""

from __future__ import annotations

import os

from gpupool.runner.loop import now_ms

MAX_PROBLEM_CHARS = 500
MAX_SPOOL_BYTES = 32 * 1024


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text[:MAX_PROBLEM_CHARS])


def _as_json(value: int | str) -> str:
    """By hand, since importing `json` would double the runner's start time."""
    if isinstance(value, str):
        return '"' + printable(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
    return str(value).lower()


class Spool:
    def __init__(self, fd: int, status: dict[str, int | str] | None = None, size_bytes: int = 0) -> None:
        """`status` and `size_bytes` are what the file holds already."""
        self._fd = fd
        self._size_bytes = size_bytes
        self.status = status or {}
        self.is_behind = False

    def finish(self, **changes: int | str) -> None:
        """No process of the task is left."""
        self.update(**changes, ended_ms=now_ms(), finished=True)

    def update(self, **changes: int | str) -> None:
        self.status.update(changes)
        fields = ",".join(f'"{key}":{_as_json(value)}' for key, value in self.status.items())
        line = f"{{{fields}}}\n".encode()
        try:
            self._write(line)
        except OSError:
            # A full disk must not end the work. The first block is already ours, so that may still do.
            self._size_bytes = MAX_SPOOL_BYTES
            try:
                self._write(line)
            except OSError:
                self.is_behind = True

    def _write(self, line: bytes) -> None:
        starts_over = self._size_bytes + len(line) > MAX_SPOOL_BYTES
        offset = 0 if starts_over else self._size_bytes
        if os.pwrite(self._fd, line, offset) < len(line):
            raise OSError("short write")
        if starts_over:
            # Written first and cut second, so that the last line is a whole status at every moment.
            os.ftruncate(self._fd, len(line))
        self._size_bytes = offset + len(line)
        self.is_behind = False
