"""A runner's life: start the command, record what becomes of it, and stop it when told.

SIGTERM begins the stop, and SIGQUIT kills at once. The parent blocks both across exec, so none is lost.
"""

from __future__ import annotations

import marshal
import os

from gpupool.runner.command import CANNOT_RUN, CannotStart, Command
from gpupool.runner.door import Door
from gpupool.runner.log import Log
from gpupool.runner.loop import Loop, now_ms
from gpupool.runner.spool import Spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable

    from gpupool.runner.containers.command import ContainerCommand
    from gpupool.runner.spec import Setting, TaskSpec
else:
    import _signal as signal

_TICK_S = 1.0
# The spool's mtime then says when the task was last alive, should the machine go down.
_HEARTBEAT_TICKS = 60


class Task:
    """A job's task, which ends with its command. Whoever owns the loop calls `reap` on each SIGCHLD."""

    def __init__(
        self, loop: Loop, spec: TaskSpec, spool: Spool, log: Log, on_finished: Callable[[], None]
    ) -> None:
        self._loop = loop
        self._spec = spec
        self._spool = spool
        self._log = log
        self._on_finished = on_finished
        self._command: Command | ContainerCommand | None = None
        self._is_stopping = False
        self._ticks = 0
        self._saved_mtime_ns = 0
        self._tick_timer = self._loop.timer(self._tick)
        self._door = Door(loop, door, self._setting) if (door := spec.get("door")) else None

    def start(self) -> None:
        if self._is_stopping:
            return
        try:
            self._start_command()
        except CannotStart as failure:
            self._on_failure(failure)
            return
        if (time_limit_ms := self._spec["time_limit_ms"]) is not None:
            self._loop.timer(lambda: self.stop(timed_out=True)).set(time_limit_ms / 1000)
        self._tick()

    def _start_command(self) -> None:
        if container := self._spec.get("container"):
            from gpupool.runner.containers.command import ContainerCommand

            events = self._on_start, self._on_exit, self._on_gone, self._on_failure
            self._command = ContainerCommand(self._loop, self._spec, container, self._log.fd, *events)
        else:
            self._command = Command(self._loop, self._spec, self._log.fd, self._on_exit, self._on_gone)
            self._on_start()

    def _setting(self) -> Setting | None:
        command = self._command
        return command.beside if command and command.is_running and not self._is_stopping else None

    def _on_start(self) -> None:
        if "started_ms" not in self._spool.status:
            self._spool.update(started_ms=now_ms())

    def _on_failure(self, failure: CannotStart) -> None:
        self._command = None
        self._log.note(failure.problem)
        self._spool.update(exit_code=failure.exit_code, problem=failure.problem)
        self._finish()

    def reap(self) -> None:
        if self._command:
            self._command.reap()

    def _on_exit(self, exit_code: int) -> None:
        self._spool.update(exit_code=exit_code, exited_ms=now_ms())

    def _on_gone(self) -> None:
        self._command = None
        self._finish()

    def _has_result(self) -> bool:
        return self._command is not None and self._command.has_exited

    def stop(self, timed_out: bool = False) -> None:
        # A command that finished a moment ago must not read as stopped, or it would be run again.
        self.reap()
        self._stop(timed_out)

    def stop_after_shared_signal(self) -> None:
        """For a signal that may have reached the command too, and so be why it has just exited."""
        self._stop(timed_out=False)
        self.reap()

    def _stop(self, timed_out: bool) -> None:
        if self._is_stopping or self._has_result():
            return
        self._is_stopping = True
        self._spool.update(signalled_ms=now_ms(), timed_out=timed_out, ready=False)
        if timed_out:
            self._log.note("the time limit has passed; stopping")
        self._begin_stop()

    def _begin_stop(self) -> None:
        if self._command:
            self._command.terminate(self._spec["grace_ms"] / 1000)
        else:
            self._finish()

    def kill(self) -> None:
        self.stop()
        if self._command:
            self._command.kill()

    def _finish(self) -> None:
        self._is_stopping = True
        self._look_for_checkpoint()
        self._log.trim()
        self._tick_timer.cancel()
        if self._door:
            self._door.close()
            self._door = None
        self._spool.finish()
        self._on_finished()

    def _tick(self) -> None:
        self._tick_timer.set(_TICK_S)
        self._ticks += 1
        self._look_for_checkpoint()
        self._log.trim()
        if self._spool.is_behind or self._ticks % _HEARTBEAT_TICKS == 0:
            self._spool.update()

    def _look_for_checkpoint(self) -> None:
        try:
            mtime_ns = os.lstat(self._spec["checkpoint_dir"] + "/.saved").st_mtime_ns
        except OSError:
            return
        if mtime_ns != self._saved_mtime_ns:
            self._saved_mtime_ns = mtime_ns
            self._spool.update(checkpoint_ms=min(mtime_ns // 1_000_000, now_ms()))


def new_task(loop: Loop, spec: TaskSpec, spool: Spool, log: Log, on_finished: Callable[[], None]) -> Task:
    """This process becomes its runner."""
    if not spec["is_subreaper"]:
        from gpupool.runner.syscalls import become_subreaper

        become_subreaper()
    # A fault of the runner itself then shows in the log.
    os.dup2(log.fd, 2)
    if replica := spec["replica"]:
        from gpupool.runner.replica import ReplicaTask

        return ReplicaTask(loop, spec, replica, spool, log, on_finished)
    return Task(loop, spec, spool, log, on_finished)


def create_folders(spec: TaskSpec) -> None:
    for folder in filter(None, (spec["checkpoint_dir"], spec.get("uploads_dir"))):
        os.makedirs(folder, 0o700, exist_ok=True)


def main(spec_fd: int) -> None:
    with open(spec_fd, "rb") as file:
        spec: TaskSpec = marshal.loads(file.read())
    os.set_inheritable(spec["spool_fd"], False)
    spool = Spool(spec["spool_fd"])
    try:
        log = Log(spec["log_path"], spec["log_keep_bytes"])
        create_folders(spec)
    except OSError as error:
        spool.finish(exit_code=CANNOT_RUN, problem=f"cannot create {error.filename}: {error.strerror}")
        return
    loop = Loop()
    task = new_task(loop, spec, spool, log, loop.stop)
    loop.handle_signals(
        {
            signal.SIGCHLD: task.reap,
            signal.SIGTERM: task.stop,
            signal.SIGQUIT: task.kill,
            signal.SIGINT: lambda: None,
            signal.SIGHUP: lambda: None,
        }
    )
    task.start()
    loop.run()
