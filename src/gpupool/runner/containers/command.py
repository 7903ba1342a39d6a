"""One start of a task's command in a container: prepared, started, stopped, and removed."""

import os
import signal
import sys
import time
from collections.abc import Callable
from functools import partial

from gpupool.runner.command import CANNOT_RUN, CannotStart
from gpupool.runner.containers.calls import Calls
from gpupool.runner.containers.choice import choose
from gpupool.runner.containers.mounts import resolved_mounts
from gpupool.runner.containers.occupants import Occupants, find_occupants
from gpupool.runner.containers.runtime import Call
from gpupool.runner.containers.scratch import Scratch
from gpupool.runner.environment import MARKER_VARIABLE
from gpupool.runner.loop import Loop
from gpupool.runner.processes import Process, own_descendants, send_signal
from gpupool.runner.spec import ContainerSpec, TaskSpec

_CLEARER = [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "__main__.py")]
_QUICKEST_LOOK_S = 0.02
_SLOWEST_LOOK_S = 1.0
_SWEEP_INTERVAL_S = 0.1
_LEFTOVER_GRACE_S = 2.0
# For a runtime to report the status of a container in which nothing runs any more.
_CLIENT_PATIENCE_S = 10.0


class ContainerCommand:
    """A `Command` whose start takes time. It ends with `on_gone`, or `on_failure` if it could not start."""

    def __init__(
        self,
        loop: Loop,
        spec: TaskSpec,
        container: ContainerSpec,
        log_fd: int,
        on_start: Callable[[], None],
        on_exit: Callable[[int], None],
        on_gone: Callable[[], None],
        on_failure: Callable[[CannotStart], None],
    ) -> None:
        kind, program = choose(container)
        self._mounts = partial(resolved_mounts, container, spec["checkpoint_dir"], spec.get("uploads_dir"))
        self._mounts()  # so that a wrong one costs no pull
        try:
            os.chdir("/")  # Runtimes read files in their working folder.
            self._scratch = Scratch()
            self._runtime = kind(program, spec, container, self._scratch)
            self._scratch.record_removal(self._runtime.removal(), self._runtime.client_variables())
        except OSError as error:
            raise CannotStart(CANNOT_RUN, f"cannot prepare a container: {error}") from None
        self._marker = spec["env"][MARKER_VARIABLE]
        self._on_start, self._on_exit, self._on_end = on_start, on_exit, on_gone
        self._on_failure = on_failure
        self._calls = Calls(log_fd)
        self._preparation = self._runtime.prepare()
        self._occupants: Occupants | None = None
        self._client_since: float | None = None
        self._is_terminating = self._is_killing = self._is_called_off = False
        self._is_removing = self._has_status = False
        self._look_timer = loop.timer(self._look)
        self._sweep_timer = loop.timer(self._sweep)
        self._kill_timer = loop.timer(self.kill)
        self._patience_timer = loop.timer(self._calls.kill)
        self._begin_timer = loop.timer(self._go_on)
        self._begin_timer.set(0)

    @property
    def has_exited(self) -> bool:
        """A runtime takes a moment to say so, and a stop in that moment must not have the job run again."""
        return self._has_status or (self._occupants is not None and not self._occupants.has_main)

    @property
    def is_running(self) -> bool:
        return self._occupants is not None and not self._is_terminating

    def beside(self, command: list[str], terminal: str | None) -> tuple[list[str], dict[str, str], str]:
        assert self._occupants is not None
        words, variables = self._runtime.enter(self._occupants.main_pid, command, terminal)
        return words, variables | {MARKER_VARIABLE: self._marker}, "/"

    def processes(self) -> list[Process]:
        return self._occupants.alive() if self._occupants else []

    def reap(self) -> None:
        self._calls.reap()
        if self._sweep_timer.is_set:
            self._sweep_timer.set(0)

    def terminate(self, grace_s: float) -> None:
        if self._is_terminating:
            return
        self._is_terminating = True
        if self._look_timer.is_set:
            self._look()
        if self._occupants is None and not self._has_status:
            self._call_off()
        self._kill_timer.set(grace_s)
        self._sweep_timer.set(0)

    def kill(self) -> None:
        self._is_killing = True
        self.terminate(0)

    def _go_on(self, has_succeeded: bool | None = None) -> None:
        try:
            try:
                call = (
                    next(self._preparation)
                    if has_succeeded is None
                    else self._preparation.send(has_succeeded)
                )
            except StopIteration:
                # The mounts are judged again, since a pull may take long.
                self._call(self._runtime.run(self._mounts()), self._on_client_exit, is_logged=True)
                self._client_since = time.monotonic()
                self._look()
            else:
                self._call(call, partial(self._on_prepared, call), is_logged=bool(call.purpose))
        except CannotStart as failure:
            self._fail(failure)
        except (OSError, ValueError) as error:
            self._fail(CannotStart(CANNOT_RUN, f"cannot run {self._runtime.program}: {error}"))

    def _call(self, call: Call, on_exit: Callable[[int], None], is_logged: bool) -> None:
        command, env = [self._runtime.program, *call.arguments], self._runtime.client_variables()
        env[MARKER_VARIABLE] = self._marker
        self._calls.start(command, {**call.env, **env}, on_exit, is_logged, call.secret_file)

    def _on_prepared(self, call: Call, exit_code: int) -> None:
        if self._is_called_off:
            return
        if exit_code and call.purpose:
            cause = self._calls.output().strip().rpartition("\n")[2] or f"exit status {exit_code}"
            self._fail(CannotStart(CANNOT_RUN, f"{self._runtime.name} cannot {call.purpose}: {cause}"))
        else:
            self._go_on(exit_code == 0)

    def _look(self) -> None:
        if (client := self._calls.current) is None or self._client_since is None:
            return
        if self._runtime.has_init:
            self._occupants = find_occupants(client, self._marker if self._runtime.has_daemon else None)
        else:
            self._occupants = Occupants(None, client)
        if self._occupants:
            self._look_timer.cancel()
            self._on_start()
        else:
            waited_s = time.monotonic() - self._client_since
            self._look_timer.set(min(max(waited_s / 20, _QUICKEST_LOOK_S), _SLOWEST_LOOK_S))

    def _on_client_exit(self, exit_code: int) -> None:
        self._look_timer.cancel()
        self._patience_timer.cancel()
        if self._is_called_off:
            return
        if self._occupants is None:
            if exit_code and (failure := self._runtime.start_failure(self._calls.output())):
                self._fail(failure)
                return
            self._on_start()  # It was over before it could be seen.
        self._has_status = True
        self._on_exit(self._occupants.exit_code(exit_code) if self._occupants else exit_code)
        self.terminate(_LEFTOVER_GRACE_S)

    def _fail(self, failure: CannotStart) -> None:
        self._on_end = partial(self._on_failure, failure)
        self._is_terminating = True
        self._call_off()
        self._sweep_timer.set(0)

    def _call_off(self) -> None:
        self._is_called_off = True
        self._begin_timer.cancel()
        self._look_timer.cancel()

    def _sweep(self) -> None:
        """Each stage waits for the one before: occupants, client, init, removal, the runtime's helpers."""
        self._sweep_timer.set(_SWEEP_INTERVAL_S)
        if self._is_removing:
            if self._calls.current is None and not self._kill_descendants():
                self._sweep_timer.cancel()
                self._kill_timer.cancel()
                self._on_end()
        elif self._is_called_off:
            if not self._kill_descendants():
                self._remove()
        elif self._occupants is None or not self._signal(self._occupants):
            self._remove()

    def _signal(self, occupants: Occupants) -> bool:
        """Whether anything is left of the container or its client."""
        if occupants.alive():
            occupants.kill() if self._is_killing else occupants.terminate()
            return True
        occupants.let_init_go_on()
        if self._calls.current and not self._patience_timer.is_set:
            self._patience_timer.set(_CLIENT_PATIENCE_S)
        return self._calls.current is not None or occupants.kill_init()

    def _remove(self) -> None:
        self._is_removing = True
        self._scratch.abandon()
        try:
            self._calls.start([*_CLEARER, self._scratch.path], os.environ, lambda _: None)
        except OSError:
            return  # The user's next container on this node clears it.

    def _kill_descendants(self) -> bool:
        """Whether there were any."""
        for process in own_descendants():
            send_signal(process.identity, signal.SIGKILL)
        return self._calls.reap()
