"""The records of a kernel log as they come: from its device, or from a plain file in the same form."""

import os
import re
import stat
import time
from pathlib import Path
from typing import NamedTuple

_FRAME = re.compile(rb"(\d{1,4}),(\d{1,18}),(\d{1,18}),[^;\n]{1,100};")
_USER_PRIORITY = 8
"""The kernel gives whatever a process writes this priority or a higher one."""
_RECORD_BYTES = 8192
_BATCH_RECORDS = 1000
_BATCH_BYTES = 128 * 1024
_TAIL_BYTES = 512


class Record(NamedTuple):
    sequence: int
    at_s: float
    """Since the boot."""
    text: str


class KernelFeed:
    """Only records that the kernel wrote. A plain file is not held open, as a pool may have thousands."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.device_fd: int | None = None
        self.has_more = False
        self._offset = self._last_sequence = 0
        self._tail = b""
        """What the file has before the offset, unless it was emptied."""

    def open(self) -> None:
        """The right to read a device is checked only now, so that root can then be given up."""
        if self.device_fd is None and stat.S_ISCHR(os.stat(self.path).st_mode):
            self.device_fd = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)

    def close(self) -> None:
        if self.device_fd is not None:
            os.close(self.device_fd)
            self.device_fd = None

    def begin_boot(self) -> None:
        self._last_sequence = 0

    def read(self) -> list[Record]:
        """A batch. Raises `OSError`."""
        self.has_more = False
        self.open()
        records = []
        for line in self._lines_of_file() if self.device_fd is None else self._lines_of(self.device_fd):
            if (frame := _FRAME.match(line)) and int(frame[1]) < _USER_PRIORITY:
                sequence = int(frame[2])
                if self.device_fd is None:
                    # Whoever writes a plain file need not count.
                    sequence = self._last_sequence = max(sequence, self._last_sequence + 1)
                text = line[frame.end() : _RECORD_BYTES].decode(errors="replace").replace("\\x0a", "\n")
                records.append(Record(sequence, int(frame[3]) / 1e6, text))
        return records

    def age_s(self, record: Record) -> float:
        """For a record that was there before the reader. The two clocks drift, so it is a rough one."""
        return 0 if self.device_fd is None else max(time.monotonic() - record.at_s, 0)

    def _lines_of(self, fd: int) -> list[bytes]:
        lines: list[bytes] = []
        for _ in range(_BATCH_RECORDS):
            try:
                data = os.read(fd, _RECORD_BYTES)
            except BlockingIOError:
                return lines
            except BrokenPipeError:
                # The kernel has written over records that were not yet read.
                continue
            if not data:
                self.close()
                raise OSError(0, "it has ended, and so is not the kernel's")
            lines.append(data.partition(b"\n")[0])
        self.has_more = True
        return lines

    def _lines_of_file(self) -> list[bytes]:
        fd = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if os.pread(fd, len(self._tail), self._offset - len(self._tail)) != self._tail:
                self._offset, self._tail = 0, b""
            data = os.pread(fd, _BATCH_BYTES, self._offset)
        finally:
            os.close(fd)
        self.has_more = len(data) == _BATCH_BYTES
        # Half a line waits for its end, unless it is too long to be a record.
        used = data[: data.rfind(b"\n") + 1] or (data if self.has_more else b"")
        is_inside_line = self._tail[-1:] not in (b"", b"\n")
        self._offset, self._tail = self._offset + len(used), (self._tail + used)[-_TAIL_BYTES:]
        return used.split(b"\n")[int(is_inside_line) : -1]
