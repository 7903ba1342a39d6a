"""One task's spool and log, and how much of them the control plane has."""

import os
import re
import time
from contextlib import suppress

import msgspec

from gpupool.agent import user_files
from gpupool.domain.wire.agent_messages import TaskReceipt, TaskUpdate
from gpupool.runner.slurm_spool import LOG_SUFFIX, SPOOL_SUFFIX

STEM = re.compile(r"(?P<run_id>[\w.-]+)\.(?P<rank>\d{1,6})\.(?P<tag>[\w-]{1,64})", re.ASCII)
ABANDONED_AFTER_S = 600


class _Status(msgspec.Struct):
    finished: bool = False


class Task:
    def __init__(self, folder_fd: int, stem: re.Match[str], uid: int, owner: str) -> None:
        self.stem, self.run_id, self.uid, self.owner = stem[0], stem["run_id"], uid, owner
        self._folder_fd, self._parts = folder_fd, stem
        self._offset = 0
        self._taken_status: bytes | None = None
        self._is_abandoned = False
        self._log_end: int | None = None
        """The log's size when the task was first seen to be over. A straggler's output delays nothing."""
        self.has_more = False

    def update(self, log_limit: int) -> TaskUpdate:
        # The spool first: what a finished task wrote to its log was written before that line.
        status, written_ms, is_over = self._read_spool()
        offset, log, size = self._read_log(log_limit)
        if is_over and self._log_end is None:
            self._log_end = size
        self.has_more = bool(log) and offset + len(log) < size
        is_last = is_over and (not self.has_more or offset + len(log) >= (self._log_end or 0))
        is_due = status != self._taken_status and (is_last or not is_over)
        return TaskUpdate(
            run_id=self.run_id,
            rank=int(self._parts["rank"]),
            tag=self._parts["tag"],
            owner=self.owner,
            after=self._offset,
            offset=offset,
            log=log,
            status=status if is_due else None,
            written_ms=written_ms,
            is_last=is_last,
        )

    def settle(self, update: TaskUpdate, receipt: TaskReceipt) -> bool:
        """Says whether that was all, and the files are gone."""
        if receipt.is_unwanted or (receipt.is_taken and update.is_last):
            for suffix in (LOG_SUFFIX, SPOOL_SUFFIX):
                user_files.remove(self._folder_fd, self.stem + suffix, self.uid)
            return True
        self._offset = receipt.offset
        if not receipt.is_taken:
            self.has_more = True
        elif update.status is not None:
            self._taken_status = update.status
        return False

    def check_abandoned(self) -> bool:
        """Its runner died without finishing, and nothing has been written for a while."""
        with suppress(OSError), user_files.opened(self._folder_fd, self.stem + SPOOL_SUFFIX, self.uid) as fd:
            written_s = os.fstat(fd).st_mtime
            with suppress(FileNotFoundError):
                written_s = max(written_s, os.lstat(self.stem + LOG_SUFFIX, dir_fd=self._folder_fd).st_mtime)
            self._is_abandoned = time.time() - written_s > ABANDONED_AFTER_S and not user_files.has_writer(fd)
        return self._is_abandoned

    def is_present(self) -> bool:
        """Its runner or its command lives, or its last status has yet to be taken."""
        for suffix in (SPOOL_SUFFIX, LOG_SUFFIX):
            with suppress(OSError), user_files.opened(self._folder_fd, self.stem + suffix, self.uid) as fd:
                if user_files.has_writer(fd):
                    return True
        return self._read_spool()[0] not in (None, self._taken_status)

    def _read_spool(self) -> tuple[bytes | None, int, bool]:
        try:
            with user_files.opened(self._folder_fd, self.stem + SPOOL_SUFFIX, self.uid) as fd:
                line, written_ms = user_files.last_line(fd), os.fstat(fd).st_mtime_ns // 1_000_000
        except OSError as error:
            return None, 0, isinstance(error, FileNotFoundError | PermissionError)
        return line, min(max(written_ms, 0), 2**61), self._is_abandoned or _says_finished(line)

    def _read_log(self, limit: int) -> tuple[int, bytes, int]:
        with suppress(OSError), user_files.opened(self._folder_fd, self.stem + LOG_SUFFIX, self.uid) as fd:
            size = os.fstat(fd).st_size
            # A shell's `> /dev/stderr` empties the file, and what follows is new.
            offset, data = user_files.log_piece(fd, self._offset if self._offset <= size else 0, limit)
            return offset, data, size
        return self._offset, b"", 0


def _says_finished(line: bytes | None) -> bool:
    try:
        return line is not None and msgspec.json.decode(line, type=_Status).finished
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False
