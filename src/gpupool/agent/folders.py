"""The node's two folders: made, held by one agent, and watched."""

import fcntl
import os
from pathlib import Path

from inotify_simple import INotify, flags

from gpupool.domain.errors import Conflict
from gpupool.runner.slurm_spool import JOBS_FOLDER, RUNS_FOLDER, RUNS_MODE

_CHANGED = flags.CREATE | flags.MODIFY | flags.MOVED_TO | flags.EXCL_UNLINK


class Folders:
    def __init__(self, root: Path, node: str) -> None:
        self.runs, self.jobs = root / node / RUNS_FOLDER, root / node / JOBS_FOLDER
        os.umask(0o022)
        self.runs_fd = _make(self.runs, RUNS_MODE)
        # Closed to other users, so that none of them can take the lock.
        self._jobs_fd = _make(self.jobs, 0o700)
        try:
            fcntl.flock(self._jobs_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(f"another agent already serves {root / node}") from None
        self._inotify = INotify()
        self._inotify.add_watch(root / node, flags.DELETE | flags.MOVED_FROM)
        self._runs_watch = self._inotify.add_watch(self.runs, _CHANGED)
        self._inotify.add_watch(self.jobs, flags.MOVED_TO | flags.CLOSE_WRITE)

    def fileno(self) -> int:
        return int(self._inotify.fileno())

    def changed_runs(self) -> set[str] | None:
        """The names that changed in `runs`, or None if there were too many to tell."""
        events = self._inotify.read(timeout=0)
        if any(event.mask & flags.Q_OVERFLOW for event in events):
            return None
        return {event.name for event in events if event.wd == self._runs_watch}

    def are_in_place(self) -> bool:
        held = ((self.runs, self.runs_fd), (self.jobs, self._jobs_fd))
        try:
            return all(os.path.samestat(path.stat(), os.fstat(fd)) for path, fd in held)
        except FileNotFoundError:
            return False

    def close(self) -> None:
        self._inotify.close()
        os.close(self.runs_fd)
        os.close(self._jobs_fd)


def _make(path: Path, mode: int) -> int:
    path.mkdir(mode, parents=True, exist_ok=True)
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    os.fchmod(fd, mode)
    return fd
