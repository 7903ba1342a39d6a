"""The tasks in the `runs` folder, and whose turn it is. No user's files can crowd out another's."""

import os
import pwd
import time
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from gpupool.agent import user_files
from gpupool.agent.folders import Folders
from gpupool.agent.task import STEM, Task
from gpupool.domain.wire.agent_messages import MAX_LOG_BYTES, MAX_PRESENT, MAX_TASKS, TaskReceipt, TaskUpdate
from gpupool.runner.slurm_spool import LOG_SUFFIX, SPOOL_SUFFIX

MOST_TASKS_OF_A_USER = 1000
STRAY_AFTER_S = 24 * 3600
_USER_TASKS_IN_A_TURN = 16
_SCANNED_IN_A_TURN = 1000
_SCAN_EVERY_S = 60.0
_SCAN_AGAIN_S = 1.0


class Runs:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._tasks: dict[str, Task] = {}
        self._counts: Counter[int] = Counter()
        self._waiting: dict[int, dict[str, Task]] = {}
        """By user. Both levels are queues."""
        self._scan: Iterator[None] | None = None
        self._scan_due_s = 0.0

    @property
    def idle_until_s(self) -> float:
        """By the monotonic clock, unless a file changes."""
        return 0.0 if self._waiting or self._scan else self._scan_due_s

    def look(self) -> None:
        if (names := self._folders.changed_runs()) is None:
            self._scan_due_s = 0.0
            self.recheck_all()
        for name in names or ():
            if task := self._task_of(name):
                self._enqueue(task)
        if self._scan is None and time.monotonic() >= self._scan_due_s:
            self._scan, self._scan_due_s = self._scanning(), time.monotonic() + _SCAN_EVERY_S
        if self._scan and len(list(islice(self._scan, _SCANNED_IN_A_TURN))) < _SCANNED_IN_A_TURN:
            self._scan = None

    def recheck_all(self) -> None:
        for task in self._tasks.values():
            self._enqueue(task)

    def take_turn(self) -> list[tuple[Task, TaskUpdate]]:
        """Every task in it gets a share of the log bytes, so that no status waits for another's log."""
        tasks: list[Task] = []
        for uid in list(self._waiting):
            if not (room := min(MAX_TASKS - len(tasks), _USER_TASKS_IN_A_TURN)):
                break
            queue = self._waiting.pop(uid)
            tasks += [queue.pop(stem) for stem in list(islice(queue, room))]
            if queue:
                self._waiting[uid] = queue
        turn: list[tuple[Task, TaskUpdate]] = []
        left = MAX_LOG_BYTES
        for task in tasks:
            update = task.update(left // (len(tasks) - len(turn)))
            left -= len(update.log)
            turn.append((task, update))
        return turn

    def settle(self, task: Task, update: TaskUpdate, receipt: TaskReceipt) -> None:
        if task.settle(update, receipt):
            del self._tasks[task.stem]
            self._counts[task.uid] -= 1
        elif task.has_more:
            self._enqueue(task)

    def roll_call(self) -> tuple[tuple[str, str], ...] | None:
        """Just after a look. None unless it can name them all."""
        if self._scan or max(self._counts.values(), default=0) >= MOST_TASKS_OF_A_USER:
            return None
        present = {(task.run_id, task.owner) for task in self._tasks.values() if task.is_present()}
        return tuple(sorted(present)) if len(present) <= MAX_PRESENT else None

    def _enqueue(self, task: Task) -> None:
        self._waiting.setdefault(task.uid, {})[task.stem] = task

    def _task_of(self, name: str) -> Task | None:
        stem, suffix = os.path.splitext(name)
        if suffix not in (SPOOL_SUFFIX, LOG_SUFFIX):
            return None
        return self._tasks.get(stem) or self._adopt(stem)

    def _adopt(self, stem: str) -> Task | None:
        """A task belongs to whoever owns its spool."""
        try:
            facts = os.lstat(stem + SPOOL_SUFFIX, dir_fd=self._folders.runs_fd)
        except OSError:
            return None
        if not (user_files.is_sound(facts) and (parts := STEM.fullmatch(stem))):
            return None
        if (owner := _user_name(facts.st_uid)) is None:
            return None
        if self._counts[facts.st_uid] >= MOST_TASKS_OF_A_USER:
            self._scan_due_s = min(self._scan_due_s, time.monotonic() + _SCAN_AGAIN_S)
            return None
        task = self._tasks[stem] = Task(self._folders.runs_fd, parts, facts.st_uid, owner)
        self._counts[task.uid] += 1
        self._enqueue(task)
        return task

    def _scanning(self) -> Iterator[None]:
        """Finds what no event told of, a file at a time, since the folder may be huge."""
        _user_name.cache_clear()
        with os.scandir(self._folders.runs_fd) as entries:
            for entry in entries:
                if (task := self._task_of(entry.name)) is None:
                    self._remove_if_old(entry.name)
                elif entry.name.endswith(SPOOL_SUFFIX) and task.check_abandoned():
                    self._enqueue(task)
                yield
        for task in list(self._tasks.values()):
            if not os.access(task.stem + SPOOL_SUFFIX, os.F_OK, dir_fd=self._folders.runs_fd):
                self._enqueue(task)

    def _remove_if_old(self, name: str) -> None:
        try:
            facts = os.lstat(name, dir_fd=self._folders.runs_fd)
        except OSError:
            return
        if time.time() - facts.st_mtime > STRAY_AFTER_S:
            user_files.remove(self._folders.runs_fd, name, facts.st_uid)


@lru_cache(maxsize=4096)
def _user_name(uid: int) -> str | None:
    """Files of a user without a name wait, since the directory service may be back soon."""
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        return None
    return name if name.isprintable() and len(name) < 256 else None
