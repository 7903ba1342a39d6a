"""Probing a replica, without ever blocking the runner."""

from __future__ import annotations

import os
import select
import socket
import time

from gpupool.runner.lifeline_protocol import replica_key
from gpupool.runner.listener import Listener

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gpupool.runner.loop import Loop
    from gpupool.runner.processes import Process
    from gpupool.runner.spec import ReplicaSpec

_QUICKEST_INTERVAL_S = 0.025
_RETRY_INTERVAL_S = 1.0
_READY_INTERVAL_S = 3.0
_PROBE_TIMEOUT_S = 10.0
_FAILURES_UNTIL_UNREADY = 3
_MAX_ANSWER_BYTES = 65536
_NOT_STARTED = "its container has not started"


class Readiness:
    def __init__(
        self,
        loop: Loop,
        replica: ReplicaSpec,
        processes: Callable[[], list[Process]],
        on_change: Callable[[bool], None],
        on_unreachable: Callable[[str], None],
    ) -> None:
        self._loop = loop
        self._port = replica["port"]
        self._path = replica["ready_path"]
        self._key = replica_key(replica["secret"])
        self._must_listen_everywhere = replica["listens_everywhere"]
        self._on_change = on_change
        self._on_unreachable = on_unreachable
        self._listener = Listener(self._port, processes)
        self._probe_timer = loop.timer(self._connect)
        self._timeout_timer = loop.timer(self._conclude_from_answer)
        self._connection: socket.socket | None = None
        self._answer = b""
        self._is_ready = False
        self._failures = 0
        self._unready_since = 0.0
        self.obstacle = _NOT_STARTED
        """Why the last probe failed."""

    def start(self) -> None:
        self._unready_since = time.monotonic()
        self.obstacle = f"no answer on port {self._port}"
        self._probe_timer.set(_QUICKEST_INTERVAL_S)

    def stop(self) -> None:
        self._is_ready = False
        self.obstacle = _NOT_STARTED
        self._probe_timer.cancel()
        self._disconnect()

    def check_listener(self) -> None:
        """A server that lets go of its port is unready at once, since anyone may take the port next."""
        if self._is_ready and not self._listener.is_ours():
            self._conclude(f"the command no longer listens on port {self._port}")

    def _connect(self) -> None:
        self._answer = b""
        self._connection = connection = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            connection.connect(("127.0.0.1", self._port))
        except BlockingIOError:
            pass
        except OSError as error:
            self._conclude(f"cannot connect to port {self._port}: {error.strerror}")
            return
        self._timeout_timer.set(_PROBE_TIMEOUT_S)
        self._loop.watch(connection.fileno(), lambda: self._ask(connection), select.POLLOUT)

    def _ask(self, connection: socket.socket) -> None:
        if error := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._conclude(f"cannot connect to port {self._port}: {os.strerror(error)}")
            return
        if self._path is None:
            self._conclude("")
            return
        path = "".join(chr(byte) if 32 < byte < 127 else f"%{byte:02X}" for byte in self._path.encode())
        # A stranger on the port must not learn the key.
        key = f"Authorization: Bearer {self._key}\r\n" if self._listener.is_ours() else ""
        request = f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{self._port}\r\n{key}Connection: close\r\n\r\n"
        try:
            connection.send(request.encode())
        except OSError:
            self._conclude_from_answer()
            return
        self._loop.watch(connection.fileno(), lambda: self._read(connection))

    def _read(self, connection: socket.socket) -> None:
        try:
            data = connection.recv(_MAX_ANSWER_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._answer += data
        # Hanging up before the end would fill the server's log with resets.
        if not data or len(self._answer) >= _MAX_ANSWER_BYTES or _is_whole(self._answer):
            self._conclude_from_answer()

    def _conclude_from_answer(self) -> None:
        words = self._answer[:64].split()
        if len(words) < 2 or not words[0].startswith(b"HTTP/") or not words[1].isdigit():
            self._conclude(f"no answer on port {self._port}")
        else:
            status = int(words[1])
            self._conclude("" if 200 <= status < 300 else f"GET {self._path} answered {status}")

    def _conclude(self, obstacle: str) -> None:
        self._disconnect()
        was_ready = self._is_ready
        is_ours = (was_ready or not obstacle) and self._listener.is_ours()
        if not obstacle and not is_ours:
            obstacle = f"port {self._port} is held by a process that the command did not start"
        elif is_ours and self._must_listen_everywhere and not self._listener.is_everywhere:
            is_ours = False
            obstacle = f"the server listens on loopback only: make it listen on 0.0.0.0:{self._port}"
            if obstacle != self.obstacle:
                self._on_unreachable(obstacle)
        self.obstacle = obstacle
        self._failures = self._failures + 1 if obstacle else 0
        self._is_ready = is_ours and self._failures < _FAILURES_UNTIL_UNREADY
        if was_ready and not self._is_ready:
            self._unready_since = time.monotonic()
        self._probe_timer.set(self._interval_s())
        if self._is_ready != was_ready:
            self._on_change(self._is_ready)

    def _interval_s(self) -> float:
        if self._is_ready:
            return _RETRY_INTERVAL_S if self._failures else _READY_INTERVAL_S
        # Readiness is noticed within a twentieth of the time it took, however long a model loads.
        waited_s = time.monotonic() - self._unready_since
        return min(max(waited_s / 20, _QUICKEST_INTERVAL_S), _RETRY_INTERVAL_S)

    def _disconnect(self) -> None:
        self._timeout_timer.cancel()
        if self._connection:
            self._loop.unwatch(self._connection.fileno())
            self._connection.close()
            self._connection = None


def _is_whole(answer: bytes) -> bool:
    """For servers that keep the connection open although asked to close it."""
    head, has_ended, body = answer.partition(b"\r\n\r\n")
    if not has_ended:
        return False
    length = head.lower().partition(b"\r\ncontent-length:")[2].partition(b"\r\n")[0].strip()[:18]
    return len(body) >= int(length) if length.isdigit() else body.endswith(b"0\r\n\r\n")
