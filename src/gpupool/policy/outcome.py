"""Rule 7: what a run's end means."""

from gpupool.domain.report import RunReport, TaskReport
from gpupool.domain.run import Outcome, StopCause
from gpupool.domain.units import MINUTE_MS, SECOND_MS

MAX_PAUSE_MS = 5 * MINUTE_MS
CANNOT_RUN, NOT_FOUND = 126, 127

_INTERRUPTIONS = {
    StopCause.EVICTED: Outcome.EVICTED,
    StopCause.STOPPED: Outcome.STOPPED,
    StopCause.RETIRED: Outcome.STOPPED,
    StopCause.STALLED: Outcome.STOPPED,
    StopCause.NO_PROGRESS: Outcome.STOPPED,
}


def judge(report: RunReport, cause: StopCause | None) -> tuple[Outcome, TaskReport]:
    """The outcome of an ended run, and the task whose exit status stands for it."""
    tasks = report.tasks
    if all(task.exit_code == 0 and task.signalled_ms is None and not task.timed_out for task in tasks):
        return Outcome.SUCCEEDED, tasks[0]
    if timed_out := [task for task in tasks if task.timed_out]:
        return Outcome.TIMED_OUT, timed_out[0]
    # A task that loses a peer crashes too, so a failure counts only before any signal, and with none lost.
    signalled_ms = min((task.signalled_ms for task in tasks if task.signalled_ms is not None), default=None)
    failed = [
        task
        for task in tasks
        if task.exit_code and task.signalled_ms is None
        if signalled_ms is None or _exit_ms(task) <= signalled_ms
    ]
    if failed and cause is not StopCause.NODE_FAULT and not any(task.lost for task in tasks):
        return Outcome.FAILED, min(failed, key=_exit_ms)
    return _INTERRUPTIONS.get(cause, Outcome.LOST) if cause else Outcome.LOST, tasks[0]


def never_began(task: TaskReport) -> bool:
    """Also one that is billed for the time in which its image could not be fetched."""
    gave_up = task.exited_ms is None and task.exit_code in (CANNOT_RUN, NOT_FOUND) and bool(task.problem)
    return task.started_ms is None or gave_up


def is_broken(report: RunReport) -> bool:
    """One task has ended badly, so the rest of the gang cannot finish."""
    return any(
        task.ended_ms is not None and (task.exit_code != 0 or task.signalled_ms is not None)
        for task in report.tasks
    )


def pause_after_ms(setbacks: int) -> int:
    """None after the first, then 1 s, doubling."""
    return 0 if setbacks <= 1 else min(SECOND_MS << min(setbacks - 2, 20), MAX_PAUSE_MS)


def _exit_ms(task: TaskReport) -> int:
    return task.exited_ms or task.ended_ms or 0
