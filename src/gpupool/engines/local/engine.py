"""The local engine: work runs on this machine, under a launcher that outlives the control plane."""

import contextlib
import os
import select
import socket
import threading
from collections.abc import Callable

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.wire.visit import Wanted
from gpupool.engines.local.inventory import Machine
from gpupool.engines.local.launcher import names
from gpupool.engines.local.launcher.accounts import own_account
from gpupool.engines.local.launcher.messages import Attachment
from gpupool.engines.local.launcher.sockets import connect_to
from gpupool.engines.local.launcher_client import LauncherGone, ask, connect, exchange
from gpupool.engines.local.launcher_process import ensure_launcher
from gpupool.engines.local.logs import LogReader
from gpupool.engines.local.spool_view import SpoolView
from gpupool.engines.local.start_request import start_request
from gpupool.engines.protocol import EngineInfo, Launch, LogPiece, LogSource, Observation
from gpupool.home import Home
from gpupool.runner.syscalls import open_pidfd

_RETIRE_TIMEOUT_MS = 10_000
_DOOR_TIMEOUT_S = 10.0
# Bounds what a job that floods its spool can cost the control plane.
_WAKE_PAUSE_S = 0.01


class LocalEngine:
    def __init__(self, home: Home, machine: Machine, service_user: str | None) -> None:
        self._home = home
        self._machine = machine
        self._owner = None if service_user else own_account().name
        self._logs = LogReader(self._open_log)
        self._wake: Callable[[], None] = lambda: None
        self._is_closed = threading.Event()
        self._link_lock = threading.Lock()
        self._link: socket.socket | None = None
        self._attachment: Attachment
        self._poller = select.epoll()
        self._attach()
        try:
            self._spool = SpoolView(home.launcher / names.SPOOL_FOLDER)
        except OSError as error:
            self._detach()
            raise Unavailable(f"Cannot watch {home.launcher / names.SPOOL_FOLDER}: {error}") from error
        self._closing_fd = os.eventfd(0)
        self._poller.register(self._spool.fileno(), select.EPOLLIN)
        self._poller.register(self._closing_fd, select.EPOLLIN)
        self._watcher = threading.Thread(target=self._watch, name="local-engine", daemon=True)
        self._watcher.start()

    @property
    def info(self) -> EngineInfo:
        isolation_is_enforced = self._attachment["confines_devices"]
        return EngineInfo("local", "enforced" if isolation_is_enforced else "advisory", self._owner)

    @property
    def cluster(self) -> None:
        return None

    def watch(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def observe(self) -> Observation:
        attachment = self._attach()
        try:
            self._spool.refresh()
        except OSError as error:
            raise Unavailable(f"Cannot read the spool in {self._home.launcher}: {error}") from error
        return Observation(
            self._machine.nodes,
            self._spool.reports,
            attachment["watching_since_ms"],
            attachment["watched_until_ms"],
        )

    def start(self, launch: Launch) -> None:
        is_confined = self._attach()["confines_devices"]
        request = start_request(launch, self._machine.devices, is_confined, is_shared=self._owner is None)
        self._ask("start", request=request)

    def stop(self, run_id: str, deadline_ms: int) -> None:
        self._ask("stop", run_id=run_id, deadline_ms=deadline_ms)

    def forget(self, run_id: str) -> None:
        self._ask("forget", run_id=run_id)

    def check_user(self, unix_user: str) -> None:
        self._ask("check_user", unix_user=unix_user)

    def read_log(self, source: LogSource, offset: int, limit: int) -> LogPiece:
        if offset < 0 or limit < 0:
            raise InvalidInput("A log's offset and limit cannot be negative.")
        return self._logs.read(source, offset, limit)

    def visit(self, task: LogSource, wanted: Wanted) -> socket.socket:
        door = names.door_name(task.run_id, task.rank)
        try:
            stream = connect_to(self._home.launcher / names.SPOOL_FOLDER, door, _DOOR_TIMEOUT_S)
        except OSError as error:
            raise Unavailable(f"its runner does not answer: {error.strerror or error}") from None
        # A runner that turns it away has left its reason in the stream.
        with contextlib.suppress(OSError):
            stream.sendall(wanted.line())
        return stream

    def close(self) -> None:
        if self._is_closed.is_set():
            return
        self._is_closed.set()
        os.eventfd_write(self._closing_fd, 1)
        self._watcher.join()
        with self._link_lock:
            self._detach()
        for resource in (self._poller, self._spool, self._logs):
            resource.close()
        os.close(self._closing_fd)

    def retire(self) -> None:
        """Close, and return once the launcher has exited. Raises `Conflict` if any run is still live."""
        with contextlib.ExitStack() as stack, contextlib.suppress(LauncherGone, ProcessLookupError):
            stack.callback(self.close)
            pidfd = open_pidfd(self._attachment["pid"])
            stack.callback(os.close, pidfd)
            ask(self._home, "retire")
            exit_poll = select.poll()
            exit_poll.register(pidfd, select.POLLIN)
            if not exit_poll.poll(_RETIRE_TIMEOUT_MS):
                raise Unavailable(f"The launcher (pid {self._attachment['pid']}) did not exit.")

    def _ask(self, op: str, **arguments: object) -> list[int]:
        self._attach()
        try:
            return ask(self._home, op, **arguments)[1]
        except LauncherGone:
            # It died just now. Every request may be repeated.
            with self._link_lock:
                self._detach()
            self._attach()
            return ask(self._home, op, **arguments)[1]

    def _open_log(self, source: LogSource) -> int | None:
        names.checked_id(source.workload_id)
        names.checked_id(source.run_id)
        try:
            which = {"workload_id": source.workload_id, "run_id": source.run_id, "rank": source.rank}
            fds = self._ask("open_log", **which, unix_user=source.unix_user)
        except InvalidInput:
            return None  # work that was refused its user has no log
        return fds[0] if fds else None

    def _attach(self) -> Attachment:
        with self._link_lock:
            if self._is_closed.is_set():
                raise Unavailable("The pool is shutting down.")
            if self._link and _is_open(self._link):
                return self._attachment
            self._detach()
            if self._owner:
                ensure_launcher(self._home, None)
            try:
                self._link = connect(self._home)
                has_devices = self._machine.has_device_files
                attachment: Attachment = exchange(self._home, self._link, "attach", has_devices=has_devices)[
                    0
                ]
            except Unavailable as error:
                self._detach()
                if self._owner or not isinstance(error, LauncherGone):
                    raise
                raise Unavailable(
                    "The pool's launcher is not running, and only root can start it. "
                    "Run `gpupool down`, then `sudo gpupool up`. Work goes on meanwhile."
                ) from error
            self._link.setblocking(False)
            self._poller.register(self._link, select.EPOLLIN | select.EPOLLONESHOT)
            self._attachment = attachment
            return attachment

    def _detach(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _watch(self) -> None:
        announced = self._spool.reports
        while not self._is_closed.wait(_WAKE_PAUSE_S):
            ready_fds = {fd for fd, _ in self._poller.poll()}
            if self._closing_fd in ready_fds:
                return
            needs_a_look = ready_fds != {self._spool.fileno()}
            try:
                self._spool.refresh()
            except OSError:
                needs_a_look = True  # `observe` meets the same error, and reports it
            if needs_a_look or self._spool.reports is not announced:
                announced = self._spool.reports
                self._wake()


def _is_open(link: socket.socket) -> bool:
    try:
        return bool(link.recv(1, socket.MSG_PEEK))
    except BlockingIOError:
        return True
    except OSError:
        return False
