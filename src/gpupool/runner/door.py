"""Where a task takes visits. Each is served by a child of the runner, and so is part of the task."""

from __future__ import annotations

import _socket
import os

from gpupool.runner.peers import peer_uid

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable

    from gpupool.runner.loop import Loop
    from gpupool.runner.spec import DoorSpec, Setting
else:
    import _signal as signal

_HIGHEST_FD = 2**31 - 1


class Door:
    """`setting` says how a command is started beside the task's, or gives None while that is not running."""

    def __init__(self, loop: Loop, spec: DoorSpec, setting: Callable[[], Setting | None]) -> None:
        self._loop = loop
        self._key = spec["key"]
        self._setting = setting
        os.set_inheritable(spec["fd"], False)
        self._listener = _socket.socket(fileno=spec["fd"])
        self._listener.setblocking(False)
        loop.watch(spec["fd"], self._accept)

    def close(self) -> None:
        self._loop.unwatch(self._listener.fileno())
        self._listener.close()

    def _accept(self) -> None:
        try:
            fd: int = self._listener._accept()[0]  # type: ignore[attr-defined]
        except OSError:
            return
        connection = _socket.socket(fileno=fd)
        try:
            if self._key is None or peer_uid(connection) == os.geteuid():
                self._serve(fd)
        except OSError:
            return  # The visitor finds the connection closed.
        finally:
            connection.close()

    def _serve(self, fd: int) -> None:
        if (setting := self._setting()) is None:
            from gpupool.domain.wire.frames import PROBLEM, to_line

            os.write(fd, to_line(PROBLEM, b"its command is not running just now"))
            return
        # Until the child has dropped the runner's handlers, its signals would read as the runner's own.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            if os.fork() == 0:
                try:
                    signal.set_wakeup_fd(-1)
                    os.setpgid(0, 0)
                    os.closerange(3, fd)
                    os.closerange(fd + 1, _HIGHEST_FD)
                    from gpupool.runner.visit import serve

                    serve(fd, self._key, setting)
                finally:
                    os._exit(0)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
