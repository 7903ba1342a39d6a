"""The control plane's copies of task logs: one sparse file for each run, rank and node."""

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from gpupool.domain.wire.agent_messages import KEPT_LOG_BYTES, LAST_OFFSET, TaskUpdate
from gpupool.engines.local.logs import LogReader
from gpupool.engines.protocol import LogPiece, LogSource
from gpupool.runner.syscalls import punch_hole

_HOLE_STEP_BYTES = 1 << 20
_MOST_TAGS = 256


class Progress(Struct):
    """How far one copy has come. A task that was started again continues the same copy."""

    size: int = 0
    dropped: int = 0
    offsets: dict[str, int] = {}
    """How much of each tag's file is in it."""

    def has_room_for(self, update: TaskUpdate) -> bool:
        ends_at = max(update.offset, self.size + update.offset - update.after) + len(update.log)
        return ends_at <= LAST_OFFSET and (update.tag in self.offsets or len(self.offsets) < _MOST_TAGS)


class LogCopies:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)
        self._reader = LogReader(self._open)

    def append(self, node: str, update: TaskUpdate, progress: Progress) -> None:
        """Writes at the recorded size, so that what is sent again after a crash lands on itself."""
        start, drop = progress.size, 0
        if update.offset > update.after:
            # Only a log's beginning is ever missing, so what came before a hole goes too.
            start += update.offset - update.after
            drop = start = start + -start % _HOLE_STEP_BYTES
        size = start + len(update.log)
        drop = max(drop, (size - KEPT_LOG_BYTES) // _HOLE_STEP_BYTES * _HOLE_STEP_BYTES)
        fd = os.open(self._path(update.run_id, update.rank, node), os.O_WRONLY | os.O_CREAT, 0o600)
        with open(fd, "wb") as file:
            if drop > progress.dropped:
                with suppress(OSError):  # a file system without holes keeps it all
                    punch_hole(fd, drop)
                progress.dropped = drop
            file.seek(start)
            file.write(update.log)
        progress.size = size
        progress.offsets[update.tag] = update.offset + len(update.log)

    def make_durable(self, run_id: str, rank: int, node: str) -> None:
        for path in (self._path(run_id, rank, node), self._folder):
            fd = os.open(path, os.O_RDONLY)
            try:
                os.fsync(fd)
            finally:
                os.close(fd)

    def read(self, source: LogSource, offset: int, limit: int) -> LogPiece:
        return self._reader.read(source, offset, limit)

    def close(self) -> None:
        self._reader.close()

    def _open(self, source: LogSource) -> int | None:
        try:
            return os.open(self._path(source.run_id, source.rank, source.node), os.O_RDONLY)
        except FileNotFoundError:
            return None

    def _path(self, run_id: str, rank: int, node: str) -> Path:
        return self._folder / f"{quote(run_id, safe='')}@{rank}@{quote(node, safe='')}.log"
