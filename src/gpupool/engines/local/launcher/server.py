"""The launcher's socket and its life: it stays while it has work or a control plane, and then leaves."""

import contextlib
import fcntl
import json
import logging
import os
import resource
import signal
import socket
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from gpupool.domain.errors import Conflict, PoolError, Unavailable
from gpupool.engines.local.launcher import cgroups, names
from gpupool.engines.local.launcher.accounts import Account, account_for_work, named_account
from gpupool.engines.local.launcher.folders import Folders, open_folders
from gpupool.engines.local.launcher.log_access import send_log
from gpupool.engines.local.launcher.messages import MAX_REQUEST_BYTES, Attachment, Greeting
from gpupool.engines.local.launcher.runs import Runs
from gpupool.engines.local.launcher.sockets import listen
from gpupool.engines.local.launcher.supervisor import Supervisor
from gpupool.home import Home
from gpupool.runner.loop import Loop, now_ms
from gpupool.runner.peers import peer_uid
from gpupool.runner.syscalls import become_subreaper

# A control plane greets the launcher first, and attaches only after its imports and migrations.
_ATTACH_WAIT_S = 60.0
_LINGER_S = 3.0

_logger = logging.getLogger(__name__)

_Reply = Mapping[str, object]


class Server:
    def __init__(self, folders: Folders, service: Account | None) -> None:
        self._folders = folders
        self._service = service
        self._loop = Loop()
        self._supervisor = Supervisor(self._loop, folders, self._consider_leaving)
        self._runs = Runs(folders, service, self._supervisor)
        self._listener = listen(folders.launcher_fd, names.SOCKET, service)
        self._attached: set[socket.socket] = set()
        self._was_attached = False
        self._stay_until = time.monotonic() + _ATTACH_WAIT_S
        self._leave_timer = self._loop.timer(self._consider_leaving)
        self._watching_since_ms = now_ms()
        self._watched_until_ms = _read_watch_end(folders)
        self._runs.recover()

    def run(self) -> None:
        self._loop.handle_signals({signal.SIGCHLD: self._supervisor.reap, signal.SIGTERM: self._loop.stop})
        self._loop.watch(self._listener.fileno(), self._accept)
        self._consider_leaving()
        _logger.info("listening, with %d live runs", len(self._supervisor.live_runs))
        self._loop.run()
        self._supervisor.kill_helpers()
        with contextlib.suppress(OSError):
            os.unlink(names.SOCKET, dir_fd=self._folders.launcher_fd)
            # A watch that no control plane heard of must not hide the gap before it.
            if self._was_attached:
                Path(f"/proc/self/fd/{self._folders.launcher_fd}", names.WATCH_END).write_text(str(now_ms()))
        _logger.info("leaving")

    def _consider_leaving(self) -> None:
        if self._attached or self._supervisor.live_runs:
            return
        if (wait_s := self._stay_until - time.monotonic()) > 0:
            self._leave_timer.set(wait_s)
        else:
            self._loop.stop()

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        uid = peer_uid(connection)
        if uid != os.geteuid() and not (self._service and uid == self._service.uid):
            _logger.warning("refused a connection from uid %d", uid)
            connection.close()
            return
        connection.setblocking(False)
        self._loop.watch(connection.fileno(), partial(self._read, connection, bytearray()))

    def _read(self, connection: socket.socket, unread: bytearray) -> None:
        try:
            data = connection.recv(1 << 18)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        unread += data
        if not data or len(unread) > MAX_REQUEST_BYTES or connection in self._attached:
            self._close(connection)
        elif unread.endswith(b"\n"):
            if (reply := self._answer(connection, unread)) is not None:
                with contextlib.suppress(OSError):
                    connection.sendall(json.dumps(reply).encode() + b"\n")
            if connection not in self._attached:
                self._close(connection)

    def _close(self, connection: socket.socket) -> None:
        self._loop.unwatch(connection.fileno())
        connection.close()
        if connection in self._attached:
            self._attached.remove(connection)
            self._stay_until = max(self._stay_until, time.monotonic() + _LINGER_S)
            self._consider_leaving()

    def _answer(self, connection: socket.socket, line: bytearray) -> _Reply | None:
        """None if a child answers instead."""
        operations: dict[str, Callable[..., _Reply | None]] = {
            "greet": self._greet,
            "attach": partial(self._attach, connection),
            "start": self._runs.start,
            "stop": self._supervisor.stop,
            "forget": self._runs.forget,
            "check_user": self._check_user,
            "open_log": partial(self._open_log, connection),
            "retire": self._retire,
        }
        try:
            arguments = json.loads(line)
            operation = arguments.pop("op")
            reply = operations[operation](**arguments)
        except PoolError as error:
            return {"error": error.code, "message": error.message}
        except Exception as error:  # one bad request must not end the watch over every run
            _logger.exception("a request failed")
            return {"error": Unavailable.code, "message": f"The launcher failed: {error!s:.500}"}
        return None if operation == "open_log" else reply or {}

    def _greet(self) -> Greeting:
        self._stay_until = time.monotonic() + _ATTACH_WAIT_S
        return Greeting(pid=os.getpid(), service_user=self._service.name if self._service else None)

    def _attach(self, connection: socket.socket, has_devices: bool) -> Attachment:
        """The connection stays open, so that each side notices when the other is gone."""
        if has_devices and self._runs.cgroup_root is None:
            self._runs.cgroup_root = cgroups.working_hierarchy(self._folders.launcher_fd)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(names.WATCH_END, dir_fd=self._folders.launcher_fd)
        self._attached.add(connection)
        self._was_attached = True
        self._stay_until = 0.0
        return Attachment(
            pid=os.getpid(),
            confines_devices=has_devices and self._runs.cgroup_root is not None,
            watching_since_ms=self._watching_since_ms,
            watched_until_ms=self._watched_until_ms,
        )

    def _check_user(self, unix_user: str) -> None:
        account_for_work(unix_user, self._service)

    def _open_log(
        self, connection: socket.socket, workload_id: str, run_id: str, rank: int, unix_user: str
    ) -> None:
        folders, name = self._folders, names.log_name(run_id, rank)
        account = account_for_work(unix_user, self._service)
        folder = folders.workload_folder(workload_id, account)
        self._supervisor.add_helper(send_log(connection, folders.work_fd, folder, name, account))

    def _retire(self) -> None:
        if live := self._supervisor.live_runs:
            raise Conflict(f"The launcher stays, since {len(live)} of its runs have not ended.")
        self._loop.stop()


def _read_watch_end(folders: Folders) -> int | None:
    try:
        return int(Path(f"/proc/self/fd/{folders.launcher_fd}", names.WATCH_END).read_text())
    except (OSError, ValueError):
        return None


def main(root: str, service_user: str | None = None) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    os.umask(0o022)
    # Each adopted runner takes a descriptor.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    service = named_account(service_user) if service_user else None
    folders = open_folders(Home(Path(root)), service)
    lock_fd = os.open(names.LOCK, os.O_RDWR | os.O_CREAT, 0o600, dir_fd=folders.launcher_fd)
    try:
        fcntl.flock(lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return
    server = Server(folders, service)
    # The parent's exit tells the caller that the socket listens, and leaves it no child to reap.
    if os.fork():
        os._exit(0)
    os.setsid()
    become_subreaper()
    server.run()
