"""One start of a task's command, and every process that comes of it."""

from __future__ import annotations

import os

from gpupool.runner.processes import Process, own_descendants, send_signal, signal_group, with_descendants

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import NoReturn

    from gpupool.runner.loop import Loop
    from gpupool.runner.spec import TaskSpec
else:
    import _signal as signal

CANNOT_RUN = 126
NOT_FOUND = 127

_LEFTOVER_GRACE_S = 2.0
# No signal tells a subreaper that a grandchild has become its child, so during a stop it looks.
_SWEEP_INTERVAL_S = 0.25


class CannotStart(Exception):
    def __init__(self, exit_code: int, problem: str) -> None:
        super().__init__(problem)
        self.exit_code = exit_code
        self.problem = problem


class Command:
    """`on_exit` is called when the command itself exits, and `on_gone` when no process of it is left."""

    def __init__(
        self,
        loop: Loop,
        spec: TaskSpec,
        log_fd: int,
        on_exit: Callable[[int], None],
        on_gone: Callable[[], None],
    ) -> None:
        self._pid = _spawn(spec, log_fd)
        self._spec = spec
        self._on_exit = on_exit
        self._on_gone = on_gone
        self._sweep_timer = loop.timer(self._sweep)
        self._kill_timer = loop.timer(self.kill)
        self._is_terminating = False
        self._is_killing = False
        self._terminated: set[tuple[int, int]] = set()
        self.has_exited = False

    @property
    def is_running(self) -> bool:
        return not self._is_terminating

    def beside(self, command: list[str], terminal: str | None) -> tuple[list[str], dict[str, str], str]:
        return command, self._spec["env"] | ({"TERM": terminal} if terminal else {}), self._spec["workdir"]

    def processes(self) -> list[Process]:
        return own_descendants()

    def reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                # A subreaper without children has no descendants at all.
                self._sweep_timer.cancel()
                self._kill_timer.cancel()
                self._on_gone()
                return
            if pid == 0:
                break
            if pid == self._pid and not self.has_exited:
                self.has_exited = True
                code = os.waitstatus_to_exitcode(status)
                self._on_exit(code if code >= 0 else 128 - code)
        if self._is_terminating:
            self._sweep_timer.set(0)
        elif self.has_exited:
            self.terminate(_LEFTOVER_GRACE_S)

    def terminate(self, grace_s: float) -> None:
        """Other process groups are left to their parents, as torchrun's workers are, until orphaned."""
        if self._is_terminating:
            return
        self._is_terminating = True
        self._terminated = {process.identity for process in own_descendants() if process.group == self._pid}
        signal_group(self._pid, signal.SIGTERM)
        signal_group(self._pid, signal.SIGCONT)
        self._kill_timer.set(grace_s)
        self._sweep()

    def kill(self) -> None:
        self._is_terminating = self._is_killing = True
        self._sweep()

    def _sweep(self) -> None:
        self._sweep_timer.set(_SWEEP_INTERVAL_S)
        family = own_descendants()
        if self._is_killing:
            # By group as well, which a process cannot outrun by forking.
            for group in {process.group for process in family} - {os.getpgrp()}:
                signal_group(group, signal.SIGKILL)
            for process in family:
                send_signal(process.identity, signal.SIGKILL)
            return
        for orphan in family:
            is_new = orphan.group != self._pid and orphan.identity not in self._terminated
            if orphan.parent != os.getpid() or not is_new:
                continue
            for process in with_descendants([orphan], family):
                if process.group == orphan.group and process.identity not in self._terminated:
                    self._terminated.add(process.identity)
                    send_signal(process.identity, signal.SIGTERM)
                    send_signal(process.identity, signal.SIGCONT)


def _spawn(spec: TaskSpec, log_fd: int) -> int:
    problem_reader, problem_writer = os.pipe()
    # Until the child has dropped the runner's handlers, its signals would read as the runner's own.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        pid = os.fork()
        if pid == 0:
            _become_command(spec, log_fd, problem_writer)
    except OSError as error:
        os.close(problem_reader)
        raise CannotStart(CANNOT_RUN, f"cannot create a process: {error.strerror}") from error
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(problem_writer)
    problem = os.read(problem_reader, 4096)
    os.close(problem_reader)
    if problem:
        _, status = os.waitpid(pid, 0)
        raise CannotStart(os.waitstatus_to_exitcode(status), problem.decode(errors="replace"))
    return pid


def _become_command(spec: TaskSpec, log_fd: int, problem_fd: int) -> NoReturn:
    exit_code = CANNOT_RUN
    action = f"enter the working folder {spec['workdir']}"
    try:
        os.chdir(spec["workdir"])
        action = f"run {spec['command'][0]}"
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log_fd, 1)
        os.dup2(log_fd, 2)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.execvpe(spec["command"][0], spec["command"], spec["env"])
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        if isinstance(error, FileNotFoundError) and action.startswith("run"):
            exit_code = NOT_FOUND
            if "/" not in spec["command"][0]:
                cause = f"no such program on PATH ({spec['env'].get('PATH', '')})"
        os.write(problem_fd, f"cannot {action}: {cause}".encode(errors="replace")[:4096])
    finally:
        os._exit(exit_code)
