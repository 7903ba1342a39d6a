"""The runner's one call of a runtime at a time, made without waiting for it."""

import contextlib
import os
import signal
from collections.abc import Callable, Mapping

from gpupool.runner.processes import Process, read_process, send_signal

_TAIL_BYTES = 8192


class Calls:
    def __init__(self, log_fd: int) -> None:
        self.current: Process | None = None
        self._log_fd = log_fd
        self._log_offset = 0
        self._on_exit: Callable[[int], None] | None = None

    def start(
        self,
        command: list[str],
        env: Mapping[str, str],
        on_exit: Callable[[int], None],
        is_logged: bool = True,
        secret_file: bytes = b"",
    ) -> None:
        self._log_offset = os.fstat(self._log_fd).st_size
        # It is left at its end, so as the command's stdin it reads like /dev/null.
        with open(os.memfd_create("gpupool-variables"), "wb") as stdin, open(os.devnull, "wb") as null:
            stdin.write(secret_file)
            stdin.flush()
            output_fd = self._log_fd if is_logged else null.fileno()
            fds = stdin.fileno(), output_fd, output_fd
            pid = os.posix_spawn(
                command[0],
                command,
                env,
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate(fds)],
                setpgroup=0,
                setsigmask=(),
                setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
            )
        self.current, self._on_exit = read_process(pid), on_exit

    def reap(self) -> bool:
        """Whether the runner has any descendant left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if self.current and self._on_exit and pid == self.current.pid:
                self.current = None
                code = os.waitstatus_to_exitcode(status)
                self._on_exit(code if code >= 0 else 128 - code)

    def kill(self) -> None:
        if self.current:
            send_signal(self.current.identity, signal.SIGKILL)

    def output(self) -> str:
        """The end of what the last call logged."""
        with contextlib.suppress(OSError), open(f"/proc/self/fd/{self._log_fd}", "rb") as log:
            log.seek(max(self._log_offset, os.fstat(self._log_fd).st_size - _TAIL_BYTES))
            return log.read(_TAIL_BYTES).decode(errors="replace")
        return ""
