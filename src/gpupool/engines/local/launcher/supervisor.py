"""Watching runners until nothing of their tasks is left, and holding them to their deadlines."""

import contextlib
import logging
import os
import signal
import time
from collections.abc import Callable
from functools import partial

from gpupool.engines.local.launcher import names
from gpupool.engines.local.launcher.folders import Folders
from gpupool.engines.local.launcher.leftovers import Remains, Sweeper, remove_containers
from gpupool.engines.local.launcher.record import RunRecord, amend_record
from gpupool.runner.loop import Loop, Timer, now_ms
from gpupool.runner.processes import read_process, send_signal
from gpupool.runner.syscalls import open_pidfd

_HEARTBEAT_S = 60.0
# How long a runner gets to act on a deadline itself, before the launcher acts for it.
_RUNNER_SLACK_MS = 3000
_HELPER_LIFETIME_S = 10.0
_QUICKEST_SWEEP_S = 0.01
_SLOWEST_SWEEP_S = 5.0
# File times come from a clock that lags by up to one kernel tick.
_FILE_CLOCK_LAG_MS = 10

_logger = logging.getLogger(__name__)


class Supervisor:
    """`on_idle` is called when the last live run has ended."""

    def __init__(self, loop: Loop, folders: Folders, on_idle: Callable[[], None]) -> None:
        self.live_runs: dict[str, RunRecord] = {}
        self._loop = loop
        self._folders = folders
        self._on_idle = on_idle
        self._runners: dict[int, tuple[RunRecord, int]] = {}
        self._helpers: dict[int, Timer] = {}
        self._remains: list[Remains] = []
        self._deadline_timers: dict[str, Timer] = {}
        self._sweeper = Sweeper()
        self._sweep_timer = loop.timer(self._sweep)
        self._heartbeat_timer = loop.timer(self._beat)

    def add_run(self, run: RunRecord) -> None:
        self.live_runs[run.run_id] = run
        self._deadline_timers[run.run_id] = self._loop.timer(partial(self._enforce, run))
        self._deadline_timers[run.run_id].set(0)
        if not self._heartbeat_timer.is_set:
            self._heartbeat_timer.set(_HEARTBEAT_S)

    def add_runner(self, run: RunRecord, rank: int, pid: int) -> None:
        self._runners[pid] = run, rank

    def add_helper(self, pid: int) -> None:
        """A short-lived child that acts as a user, who could keep it from ending."""
        self._helpers[pid] = self._loop.timer(partial(os.kill, pid, signal.SIGKILL))
        self._helpers[pid].set(_HELPER_LIFETIME_S)

    def add_remains(self, remains: Remains) -> None:
        self._remains.append(remains)
        self._sweep_timer.set(0)

    def adopt(self, run: RunRecord, boot_id: str) -> None:
        """Take over a run of an earlier launcher."""
        unended = [rank for rank, task in enumerate(run.tasks) if task.ended_ms is None]
        if run.boot_id != boot_id:
            for rank in unended:
                ended_ms, problem = self._last_alive_ms(run, rank), "the machine restarted"
                amend_record(self._folders.spool_fd, run, rank=rank, ended_ms=ended_ms, problem=problem)
            return
        self.add_run(run)
        for rank in unended:
            if (pidfd := _open_runner(run, rank)) is None:
                last_alive_ms = self._last_alive_ms(run, rank)
                self.add_remains(Remains(run, rank, True, last_alive_ms, needs_removal=run.has_container))
            else:
                self._loop.watch(pidfd, partial(self._on_adopted_exit, run, rank, pidfd))
        if run.stopped_ms is not None:
            # The earlier launcher may have died before it sent this. A runner acts only on the first.
            _signal_runners(run, signal.SIGTERM, signal.SIGCONT)

    def stop(self, run_id: str, deadline_ms: int, timed_out: bool = False) -> None:
        if (run := self.live_runs.get(run_id)) is None:
            return
        if run.deadline_ms is None:
            deadline_ms = min(deadline_ms, now_ms() + run.longest_stop_ms + _RUNNER_SLACK_MS)
            self._note(run, stopped_ms=now_ms(), deadline_ms=max(deadline_ms, now_ms()), timed_out=timed_out)
            _signal_runners(run, signal.SIGTERM, signal.SIGCONT)
        elif max(deadline_ms, now_ms()) < run.deadline_ms:
            self._note(run, deadline_ms=max(deadline_ms, now_ms()))
        self._enforce(run)

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (waited := os.waitpid(-1, os.WNOHANG))[0]:
                pid, code = waited[0], os.waitstatus_to_exitcode(waited[1])
                if helper_timer := self._helpers.pop(pid, None):
                    helper_timer.cancel()
                elif runner := self._runners.pop(pid, None):
                    how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
                    remains = Remains(*runner, is_adopted=False, problem=f"its runner {how}")
                    remains.needs_removal = remains.run.has_container and code != 0
                    self.add_remains(remains)

    def kill_helpers(self) -> None:
        for pid in self._helpers:
            os.kill(pid, signal.SIGKILL)

    def _on_adopted_exit(self, run: RunRecord, rank: int, pidfd: int) -> None:
        self._loop.unwatch(pidfd)
        os.close(pidfd)
        self.add_remains(Remains(run, rank, is_adopted=True, needs_removal=run.has_container))

    def _enforce(self, run: RunRecord) -> None:
        """A runner keeps its own deadlines, but its user can freeze it."""
        timer = self._deadline_timers[run.run_id]
        if run.deadline_ms is None:
            if run.time_limit_ms is None:
                return
            if (wait_ms := run.accepted_ms + run.time_limit_ms + _RUNNER_SLACK_MS - now_ms()) > 0:
                timer.set(wait_ms / 1000)
            else:
                self.stop(run.run_id, now_ms() + run.longest_stop_ms, timed_out=True)
        elif (wait_ms := run.deadline_ms - now_ms()) > 0:
            timer.set(wait_ms / 1000)
        elif wait_ms + _RUNNER_SLACK_MS > 0:
            _signal_runners(run, signal.SIGQUIT)
            timer.set((wait_ms + _RUNNER_SLACK_MS) / 1000)
        else:
            for rank, task in enumerate(run.tasks):
                if task.ended_ms is None and not task.was_killed and _runner_is_alive(run, rank):
                    self._note(run, rank=rank, was_killed=True)
            _signal_runners(run, signal.SIGKILL)

    def _sweep(self) -> None:
        due = [task for task in self._remains if task.remover_pid not in self._helpers]
        for task in self._sweeper.sweep(due, self._runners.keys() | self._helpers.keys()):
            if task.needs_removal and self._start_remover(task):
                continue
            ended_ms = task.unseen_end_ms or max(now_ms(), task.run.accepted_ms)
            try:
                amend_record(
                    self._folders.spool_fd, task.run, rank=task.rank, ended_ms=ended_ms, problem=task.problem
                )
            except FileNotFoundError:  # the pool's home was deleted, and nobody is left to tell
                task.run.apply(task.rank, ended_ms=ended_ms)
            except OSError as error:
                _logger.warning("cannot record the end of %s yet: %s", task.run.run_id, error)
                task.unseen_end_ms = ended_ms
                continue
            self._remains.remove(task)
            if task.run.has_ended:
                del self.live_runs[task.run.run_id]
                self._deadline_timers.pop(task.run.run_id).cancel()
        if self._remains:
            waited_s = time.monotonic() - self._remains[-1].gone_at
            self._sweep_timer.set(min(max(waited_s / 4, _QUICKEST_SWEEP_S), _SLOWEST_SWEEP_S))
        elif not self.live_runs:
            self._on_idle()

    def _start_remover(self, task: Remains) -> bool:
        task.needs_removal = False
        try:
            task.remover_pid = remove_containers(task.run.uid)
        except OSError as error:
            _logger.warning("cannot remove the container of %s: %s", task.run.run_id, error)
            return False
        self.add_helper(task.remover_pid)
        return True

    def _note(self, run: RunRecord, **changes: int) -> None:
        """A stop goes ahead even on a full disk."""
        try:
            amend_record(self._folders.spool_fd, run, **changes)
        except OSError as error:
            _logger.warning("cannot record the stop of %s: %s", run.run_id, error)
            run.apply(**changes)

    def _beat(self) -> None:
        """Every task that the record shows as live was so at this file's mtime."""
        if not self.live_runs:
            return
        self._heartbeat_timer.set(_HEARTBEAT_S)
        with contextlib.suppress(OSError):
            fd = os.open(names.HEARTBEAT, os.O_WRONLY | os.O_CREAT, 0o600, dir_fd=self._folders.launcher_fd)
            os.utime(fd)
            os.close(fd)

    def _last_alive_ms(self, run: RunRecord, rank: int) -> int:
        proofs_ms = [run.accepted_ms]
        spool = names.spool_name(run.run_id, rank)
        for name, fd in ((names.HEARTBEAT, self._folders.launcher_fd), (spool, self._folders.spool_fd)):
            with contextlib.suppress(OSError):
                mtime_ms = os.lstat(name, dir_fd=fd).st_mtime_ns // 1_000_000
                proofs_ms.append(min(mtime_ms + _FILE_CLOCK_LAG_MS, now_ms()))
        return max(proofs_ms)


def _runner_is_alive(run: RunRecord, rank: int) -> bool:
    task = run.tasks[rank]
    process = read_process(task.pid) if task.pid else None
    return process is not None and process.start_ticks == task.start_ticks and not process.is_dead


def _open_runner(run: RunRecord, rank: int) -> int | None:
    if not _runner_is_alive(run, rank):
        return None
    try:
        pidfd = open_pidfd(run.tasks[rank].pid or 0)
    except ProcessLookupError:
        return None
    # Asked again, since only now can the pid no longer pass to another process unnoticed.
    if _runner_is_alive(run, rank):
        return pidfd
    os.close(pidfd)
    return None


def _signal_runners(run: RunRecord, *numbers: int) -> None:
    for task in run.tasks:
        if task.pid and task.ended_ms is None:
            for number in numbers:
                send_signal((task.pid, task.start_ticks), number)
