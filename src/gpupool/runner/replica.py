"""A replica's task: probed, restarted in place, and drained before a stop, all without a control plane."""

from __future__ import annotations

import time

from gpupool.runner.command import CANNOT_RUN, NOT_FOUND, CannotStart
from gpupool.runner.lifeline import Lifelines
from gpupool.runner.lifeline_protocol import DRAINING, READY, UNREADY, replica_key
from gpupool.runner.readiness import Readiness
from gpupool.runner.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gpupool.runner.log import Log
    from gpupool.runner.loop import Loop
    from gpupool.runner.processes import Process
    from gpupool.runner.spec import ReplicaSpec, TaskSpec
    from gpupool.runner.spool import Spool

# Behind a shell, as with an upload or a setup, only the status tells of a missing program.
_EXITED_AT_ITS_START = "it could not start, with status {}. Its log says why"
_FIRST_BACKOFF_S = 0.25
_LONGEST_BACKOFF_S = 30.0
# A replica that served for this long was not in a crash loop, so its back-off starts over.
_STABLE_AFTER_S = 60.0
# A server that missed its ready timeout has nothing to save.
_LONGEST_UNREADY_GRACE_S = 10.0


class ReplicaTask(Task):
    def __init__(
        self,
        loop: Loop,
        spec: TaskSpec,
        replica: ReplicaSpec,
        spool: Spool,
        log: Log,
        on_finished: Callable[[], None],
    ) -> None:
        spec["env"]["GPUPOOL_REPLICA_KEY"] = replica_key(replica["secret"])
        super().__init__(loop, spec, spool, log, on_finished)
        self._replica = replica
        self._lifelines = Lifelines(self._loop, replica["lifeline_fd"], replica["secret"], self._on_unused)
        self._readiness = Readiness(loop, replica, self._processes, self._on_readiness, self._on_unreachable)
        self._ready_timer = self._loop.timer(self._on_ready_timeout)
        self._restart_timer = self._loop.timer(self._restart)
        self._drain_timer = self._loop.timer(self._end_drain)
        self._backoff_s = _FIRST_BACKOFF_S
        self._first_ready_at: float | None = None
        self._began_at = 0.0
        self._crashes = 0
        self._crash_is_counted = False

    def _start_command(self) -> None:
        self._crash_is_counted = False
        self._first_ready_at, self._began_at = None, time.monotonic()
        super()._start_command()
        self._ready_timer.set(self._replica["ready_timeout_ms"] / 1000)

    def _processes(self) -> list[Process]:
        return self._command.processes() if self._command else []

    def _on_start(self) -> None:
        super()._on_start()
        if not self._is_stopping and not self._crash_is_counted:
            self._readiness.start()

    def _on_failure(self, failure: CannotStart) -> None:
        if self._replica.get("keeps_room") and not self._is_stopping:
            super()._on_start()
            self._tick()
        if self._is_stopping or "started_ms" not in self._spool.status:
            self._ready_timer.cancel()
            self._lifelines.close()
            super()._on_failure(failure)
        else:
            self._count_crash(failure.problem)
            self._on_gone()

    def _tick(self) -> None:
        super()._tick()
        self._readiness.check_listener()

    def _on_readiness(self, is_ready: bool) -> None:
        self._lifelines.announce(READY if is_ready else UNREADY)
        if is_ready:
            self._spool.status.setdefault("startup_ms", round((time.monotonic() - self._began_at) * 1000))
        self._spool.update(ready=is_ready)
        if is_ready:
            self._first_ready_at = self._first_ready_at or time.monotonic()
            self._ready_timer.cancel()
        else:
            self._ready_timer.set(self._replica["ready_timeout_ms"] / 1000)

    def _on_unreachable(self, problem: str) -> None:
        # Said at once, since waiting for the ready timeout will not help.
        self._log.note(problem)
        self._spool.update(problem=problem)

    def _on_ready_timeout(self) -> None:
        timeout_s = self._replica["ready_timeout_ms"] / 1000
        self._count_crash(f"not ready after {timeout_s:g} s: {self._readiness.obstacle}")
        if self._command:
            self._command.terminate(min(self._spec["grace_ms"] / 1000, _LONGEST_UNREADY_GRACE_S))

    def _on_exit(self, exit_code: int) -> None:
        if self._is_stopping:
            self._lifelines.close()
            super()._on_exit(exit_code)
        elif exit_code in (CANNOT_RUN, NOT_FOUND) and self._is_first_try():
            self._is_stopping = True
            self._readiness.stop()
            self._ready_timer.cancel()
            self._lifelines.close()
            self._spool.update(exit_code=exit_code, problem=_EXITED_AT_ITS_START.format(exit_code))
        elif not self._crash_is_counted:
            self._count_crash(f"the command exited with status {exit_code}")

    def _is_first_try(self) -> bool:
        return not (self._crashes or self._first_ready_at or self._replica.get("keeps_room"))

    def _count_crash(self, problem: str) -> None:
        self._crash_is_counted = True
        self._crashes += 1
        self._readiness.stop()
        self._ready_timer.cancel()
        self._lifelines.announce(UNREADY)
        self._log.note(f"{problem}; restarting")
        self._spool.update(ready=False, crashes=self._crashes, problem=problem)

    def _on_gone(self) -> None:
        if self._is_stopping:
            super()._on_gone()
            return
        self._command = None
        if self._first_ready_at and time.monotonic() - self._first_ready_at > _STABLE_AFTER_S:
            self._backoff_s = _FIRST_BACKOFF_S
        self._restart_timer.set(self._backoff_s)
        self._backoff_s = min(self._backoff_s * 2, _LONGEST_BACKOFF_S)

    def _restart(self) -> None:
        try:
            self._start_command()
        except CannotStart as failure:
            self._on_failure(failure)

    def _has_result(self) -> bool:
        return False

    def _begin_stop(self) -> None:
        self._readiness.stop()
        self._ready_timer.cancel()
        self._restart_timer.cancel()
        self._lifelines.announce(DRAINING)
        if self._command and not self._command.has_exited and self._lifelines.are_in_use:
            self._drain_timer.set(self._replica["drain_timeout_ms"] / 1000)
        else:
            self._end_drain()

    def _on_unused(self) -> None:
        if self._drain_timer.is_set:
            self._end_drain()

    def _end_drain(self) -> None:
        self._drain_timer.cancel()
        self._lifelines.close()
        super()._begin_stop()
