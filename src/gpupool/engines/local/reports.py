"""A task's report: the launcher's record, which is trusted, with the runner's spool, which is not."""

import os
import stat

from gpupool.domain.report import TaskReport
from gpupool.engines.local.launcher.record import RunRecord
from gpupool.engines.status import Status, parse_status
from gpupool.runner.command import CANNOT_RUN
from gpupool.runner.loop import now_ms
from gpupool.runner.spool import printable

_TAIL_BYTES = 8192
_KILLED = 137
LATEST_START_MS = 5000
"""After the launch. Hours are billed from the start, so a spool must not be able to put it off for longer."""


def read_status(spool_fd: int, name: str) -> Status | None:
    """The last line that makes sense, however large the file is."""
    try:
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=spool_fd)
        try:
            facts = os.fstat(fd)
            offset = max(facts.st_size - _TAIL_BYTES, 0)
            tail = os.pread(fd, _TAIL_BYTES, offset) if stat.S_ISREG(facts.st_mode) else b""
        finally:
            os.close(fd)
    except OSError:
        return None
    return next(filter(None, map(parse_status, reversed(tail.split(b"\n")))), None)


def task_report(run: RunRecord, rank: int, status: Status) -> TaskReport:
    task = run.tasks[rank]
    has_ended = task.ended_ms is not None
    if task.was_refused:
        return TaskReport(ended_ms=task.ended_ms, exit_code=CANNOT_RUN, problem=printable(task.problem))
    latest_ms = max(task.ended_ms or now_ms(), run.accepted_ms)

    def bounded(time_ms: int | None, earliest_ms: int = run.accepted_ms) -> int | None:
        return None if time_ms is None else min(max(time_ms, earliest_ms), latest_ms)

    exit_code, signalled_ms, problem = status.exit_code, status.signalled_ms, status.problem
    lacks_result = has_ended and exit_code is None and not status.finished
    if lacks_result and task.was_killed:
        exit_code, signalled_ms = _KILLED, signalled_ms or run.stopped_ms
    elif lacks_result:
        problem = task.problem or "its runner ended without a result"
    started_ms = bounded(_start_ms(run, status, latest_ms))
    return TaskReport(
        started_ms=started_ms,
        ended_ms=task.ended_ms,
        exit_code=exit_code,
        exited_ms=bounded(status.exited_ms, started_ms or run.accepted_ms),
        signalled_ms=bounded(signalled_ms),
        timed_out=status.timed_out or (run.timed_out and signalled_ms is not None),
        lost=lacks_result and not task.was_killed,
        checkpoint_ms=bounded(status.checkpoint_ms, 0),
        ready=status.ready and "service" in run.ports and not has_ended and run.stopped_ms is None,
        startup_ms=status.startup_ms,
        crashes=status.crashes,
        problem=printable(problem),
    )


def _start_ms(run: RunRecord, status: Status, last_alive_ms: int) -> int | None:
    due_ms = run.accepted_ms + LATEST_START_MS
    if status.started_ms is None:
        return due_ms if last_alive_ms > due_ms else None
    return min(status.started_ms, due_ms)
