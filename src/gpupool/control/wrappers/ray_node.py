"""One node of a job's Ray cluster. Passed with -c to Ray's own Python, which may be as old as 3.9.

Arguments: the text of ray_start.py, the node's GPUs, the grace in milliseconds, and the command's words.

Each worker keeps a connection to the head's MASTER_PORT. It says `hello`, is told where to `join`, says
`joined`, and is told `done`. Ray has a session of its own and the command a group, so a stop reaches only
this process, which passes it to the command and keeps Ray up meanwhile.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import hmac
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_LOOK_S = 0.05
_SAY_WHY_AFTER_S = 60.0
# The pool stops a run that has lost a task, and knows better whose fault that was.
_STOP_FOLLOWS_WITHIN_S = 30.0
_REMOVAL_S = 1.0
_FOLDER_PREFIX = "gpupool-ray-"
# Ray's own 70 bytes and the folder's name must fit in the 107 of a socket's path.
_LONGEST_BASE = 16
_STORE_SHARE = 0.3
_SMALLEST_STORE_BYTES, _LARGEST_STORE_ON_DISK_BYTES, _LARGEST_STORE_BYTES = 80 << 20, 10**10, 2 * 10**11
_LONGEST_MESSAGE = 4096
_OPEN_FILES = 65536
_SET_CHILD_SUBREAPER = 36


class Ended(Exception):
    def __init__(self, status: int, problem: str = "") -> None:
        self.status, self.problem = status, problem


def note(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"gpupool: {message}", file=sys.stderr, flush=True)


class Peer:
    """Lines are signed, so that a stranger on the port can pose as neither side."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.connection = connection
        self.is_gone = False
        self._unread = b""
        self._heard: dict[str, str] = {}

    def say(self, word: str, detail: str = "") -> None:
        text = f"{word} {detail}".encode()
        with contextlib.suppress(OSError):
            self.connection.sendall(self._signature(text) + b" " + text + b"\n")

    def heard(self, word: str) -> str | None:
        """What followed that word, once it has come."""
        try:
            data = self.connection.recv(_LONGEST_MESSAGE)
        except BlockingIOError:
            return self._heard.get(word)
        except OSError:
            data = b""
        *lines, self._unread = (self._unread + data).split(b"\n")
        self.is_gone |= not data or len(self._unread) > _LONGEST_MESSAGE
        for line in lines:
            signature, _, text = line.partition(b" ")
            if hmac.compare_digest(signature, self._signature(text)):
                said, _, detail = text.decode().partition(" ")
                self._heard[said] = detail
            else:
                self.is_gone = True
        return self._heard.get(word)

    @staticmethod
    def _signature(text: bytes) -> bytes:
        return hmac.new(os.environ["RAY_AUTH_TOKEN"].encode(), text, "sha256").hexdigest().encode()


class Folder:
    """Private, and locked while in use, so that a later job can remove one whose owner was killed."""

    def __init__(self, heads: str | None) -> None:
        base = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
        if len(os.fsencode(base := os.path.abspath(base))) > _LONGEST_BASE:
            note(f"{base} is too long a path for Ray's sockets, so its files are in /tmp")
            base = "/tmp"
        # Named after the host, since a lock may not be seen from another.
        lock_name = f"lock-{socket.gethostname()}"
        for lock in Path(base).glob(f"{_FOLDER_PREFIX}*/{lock_name}"):
            with contextlib.suppress(OSError):
                self._remove_if_abandoned(lock)
        self.path = Path(self._same_as(heads) or tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=base))
        self._lock = os.open(self.path / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        os.rename(self.path / "lock", self.path / lock_name)

    @staticmethod
    def _same_as(heads: str | None) -> str | None:
        """Older versions of Ray use the head's path on every node, whatever they are told."""
        with contextlib.suppress(OSError):
            if heads:
                os.mkdir(heads, 0o700)
                return heads
        return None

    @staticmethod
    def _remove_if_abandoned(lock: Path) -> None:
        if lock.parent.lstat().st_uid == os.geteuid():
            with lock.open("r+") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(lock.parent)


class Ray:
    """This node's part of the cluster."""

    def __init__(self, program: str, options: list[str], heads_folder: str | None) -> None:
        self.folder = Folder(heads_folder).path
        self._is_removed = False
        options = [
            *(*options, "--block", f"--temp-dir={self.folder}/ray", "--disable-usage-stats"),
            # The defaults are fixed ports, which another job on this node may have.
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
        ]
        with (self.folder / "start.out").open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-c", program, "start", *options],
                env={**os.environ, "RAY_TMPDIR": str(self.folder), "PYTHONUNBUFFERED": "1"},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def address(self) -> str | None:
        """The head's, once this node has joined."""
        return "".join(_lines(self.folder / "address")) or None

    def warnings(self) -> list[str]:
        ours = (line for line in _lines(self.folder / "start.out") if line.startswith("gpupool: "))
        return [line.removeprefix("gpupool: ") for line in ours]

    def last_words(self) -> str:
        logs = self.folder / "ray" / "session_latest" / "logs"
        files = [logs / "gcs_server.err", logs / "raylet.err", self.folder / "start.out"]
        return "".join(f"\n  {line}" for file in files for line in _lines(file)[-40:] if line.strip())

    def remove(self) -> None:
        """It has nothing to save. `ray stop` would end the user's other clusters too."""
        if self._is_removed:
            return
        self._is_removed = True
        deadline = time.monotonic() + _REMOVAL_S
        while pids := [pid for pid, session in _living() if session == self.process.pid]:
            for pid in pids:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            if time.monotonic() > deadline:
                break
            time.sleep(_LOOK_S / 5)
        shutil.rmtree(self.folder, ignore_errors=True)


class Node:
    def __init__(self, program: str, gpus: int, grace_s: float) -> None:
        self._program, self._gpus, self._grace_s = program, gpus, grace_s
        self._master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        self._rank, self._nodes = int(os.environ["GPUPOOL_NODE_RANK"]), int(os.environ["GPUPOOL_NNODES"])
        shares = os.environ.pop("GPUPOOL_SHARES").split(",")
        self._millicpus, self._memory_mib = map(int, shares[self._rank % len(shares)].split(":"))
        self._ray: Ray | None = None
        self._workers: list[Peer] = []
        self._statuses: dict[int, int] = {}
        self._stopped_at: float | None = None
        self._is_at_work = False

    def on_sigterm(self, *_: object) -> None:
        self._stopped_at = self._stopped_at or time.monotonic()

    def run(self, command: list[str]) -> int:
        try:
            return self._follow() if self._rank else self._lead(command)
        except Ended as end:
            if end.problem:
                note(end.problem)
            return end.status
        except OSError as error:
            note(f"cannot start Ray: {error}")
            return 126
        finally:
            for worker in self._workers:
                worker.say("done")
            if self._ray:
                self._ray.remove()

    def _lead(self, command: list[str]) -> int:
        options = ["--head", "--port=0", "--include-dashboard=false"]
        if self._nodes > 1:
            self._gather()
            options.append(f"--node-ip-address={_own_address(self._workers[0])}")
        ray, address = self._start_ray(options)
        for warning in ray.warnings():
            note(warning)
        for worker in self._workers:
            worker.say("join", f"{address} {ray.folder}")
        for worker in self._workers:
            self._hear(worker, "joined", "a node")
        return self._drive(command, address)

    def _gather(self) -> None:
        host, port = self._master
        is_dual = host != "127.0.0.1" and socket.has_dualstack_ipv6()
        listener = socket.create_server(
            (host if host == "127.0.0.1" else "", port),
            family=socket.AF_INET6 if is_dual else socket.AF_INET,
            backlog=socket.SOMAXCONN,
            dualstack_ipv6=is_dual,
        )
        listener.setblocking(False)
        callers: list[Peer] = []

        def have_all_come() -> bool:
            with contextlib.suppress(OSError):
                while True:
                    callers.append(Peer(listener.accept()[0]))
            self._workers += [caller for caller in callers if caller.heard("hello") is not None]
            callers[:] = [one for one in callers if not one.is_gone and one not in self._workers]
            return len(self._workers) >= self._nodes - 1

        with listener:
            self._until(have_all_come, f"the other nodes to call port {port}")

    def _drive(self, command: list[str], address: str) -> int:
        try:
            env = {**os.environ, "RAY_ADDRESS": address}
            driver = subprocess.Popen(command, env=env, preexec_fn=os.setpgrp)
        except OSError as error:
            is_missing, cause = isinstance(error, FileNotFoundError), error.strerror
            if is_missing and "/" not in command[0]:
                cause = f"no such program on PATH ({os.environ.get('PATH', '')})"
            raise Ended(127 if is_missing else 126, f"cannot run {command[0]}: {cause}") from None
        self._is_at_work = True
        self._until(lambda: driver.pid in self._statuses or self._stopped_at)
        if driver.pid not in self._statuses:
            os.killpg(driver.pid, signal.SIGTERM)
            os.killpg(driver.pid, signal.SIGCONT)
            # A wrapping shell may exit at once, while the program below it is still saving.
            self._until(lambda: driver.pid in self._statuses and not _has_members(driver.pid))
        return self._statuses[driver.pid]

    def _follow(self) -> int:
        head = self._until(self._call_head, "the first node to answer at {}:{}".format(*self._master))
        head.say("hello")
        address, _, folder = self._hear(head, "join", "the first node").partition(" ")
        self._start_ray([f"--address={address}", f"--node-ip-address={_own_address(head)}"], folder)
        self._is_at_work = True
        head.say("joined")
        self._hear(head, "done", "the first node")
        return 0

    def _call_head(self) -> Peer | None:
        try:
            return Peer(socket.create_connection(self._master, timeout=2))
        except OSError:
            time.sleep(5 * _LOOK_S)
            return None

    def _start_ray(self, options: list[str], heads_folder: str | None = None) -> tuple[Ray, str]:
        options = [*options, f"--node-name={os.environ['GPUPOOL_NODE']}", f"--num-gpus={self._gpus}"]
        options += [f"--num-cpus={max(self._millicpus // 1000, 1)}", *memory_options(self._memory_mib << 20)]
        self._ray = Ray(self._program, options, heads_folder)
        return self._ray, self._until(self._ray.address, "Ray to start")

    def _hear(self, peer: Peer, word: str, who: str) -> str:
        self._until(lambda: peer.heard(word) is not None or peer.heard("done") is not None or peer.is_gone)
        if (detail := peer.heard(word)) is not None:
            return detail
        if peer.heard("done") is not None:
            raise Ended(0)
        if self._ray:
            self._ray.remove()
        self._ray, self._is_at_work = None, False
        note(f"{who} has left the Ray cluster")
        deadline = time.monotonic() + _STOP_FOLLOWS_WITHIN_S
        self._until(lambda: time.monotonic() > deadline)
        raise Ended(1)

    def _until(self, probe: Callable[[], T | None], awaited: str = "") -> T:
        say_why_at = time.monotonic() + _SAY_WHY_AFTER_S
        while not (found := probe()):
            self._watch()
            if awaited and time.monotonic() > say_why_at:
                note(f"still waiting for {awaited}")
                awaited = ""
            time.sleep(_LOOK_S)
            self._reap()
        return found

    def _watch(self) -> None:
        if self._stopped_at is None:
            if self._ray and (status := self._statuses.get(self._ray.process.pid)) is not None:
                what = "has failed" if self._is_at_work else "did not start"
                raise Ended(status or 1, f"Ray {what}. Its last words:{self._ray.last_words()}")
        elif not self._is_at_work:
            raise Ended(128 + signal.SIGTERM)
        elif self._ray and time.monotonic() - self._stopped_at > self._grace_s - _REMOVAL_S:
            self._ray.remove()  # SIGKILL is near, and would leave its files.

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(ended[1])
                self._statuses[ended[0]] = code if code >= 0 else 128 - code


def memory_options(share_bytes: int) -> list[str]:
    """The share is divided as Ray divides a whole machine. With none, Ray decides."""
    if not share_bytes:
        return []
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    shared_bytes = shutil.disk_usage("/dev/shm").free * 0.9 if os.path.isdir("/dev/shm") else 0
    room_bytes = min(max(shared_bytes, _LARGEST_STORE_ON_DISK_BYTES), _LARGEST_STORE_BYTES)
    store_bytes = int(min(min(share_bytes, physical_bytes) * _STORE_SHARE, room_bytes))
    store_bytes = max(store_bytes, _SMALLEST_STORE_BYTES)
    return [f"--object-store-memory={store_bytes}", f"--memory={max(share_bytes - store_bytes, 1)}"]


def _own_address(peer: Peer) -> str:
    """The one at which the peer reaches this node."""
    return str(peer.connection.getsockname()[0]).removeprefix("::ffff:")


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text(errors="replace").splitlines()
    except OSError:
        return []


def _living() -> Iterator[tuple[int, int]]:
    """Each process's id and session."""
    for name in filter(str.isdigit, os.listdir("/proc")):
        fields = "".join(_lines(Path("/proc", name, "stat"))).rpartition(")")[2].split()
        # A main thread that has exited reads as a zombie while the other threads run on.
        if fields and (fields[0] not in "ZX" or int(fields[17]) > 1):
            yield int(name), int(fields[3])


def _has_members(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def main(program: str, gpus: str, grace_ms: str, *command: str) -> int:
    token = os.environ.pop("GPUPOOL_RAY_TOKEN")
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token, RAY_USAGE_STATS_ENABLED="0")
    os.environ.pop("RAY_ADDRESS", None)
    node = Node(program, int(gpus), int(grace_ms) / 1000)
    signal.signal(signal.SIGTERM, node.on_sigterm)
    # Orphans would otherwise fall to the runner, which would send them a SIGTERM of its own.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    # The head has a connection for each node.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    return node.run(list(command))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
