"""Uploads and visits, as the API and the control plane's process use them."""

import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

import msgspec

from gpupool.control.chore import Chore
from gpupool.control.pool import Pool
from gpupool.control.remote import needs, tasks
from gpupool.control.remote.courier import Courier
from gpupool.control.remote.idleness import Idleness
from gpupool.control.remote.shelf import Shelf
from gpupool.control.telemetry.board import Latest
from gpupool.control.work import workloads
from gpupool.control.wrappers import wrapping
from gpupool.domain.errors import Conflict, Unavailable
from gpupool.domain.role import Caller
from gpupool.domain.units import SECOND_MS
from gpupool.domain.wire.visit import Wanted
from gpupool.engines.protocol import Engine

MAX_VISITS = 256
MAX_VISITS_OF_A_USER = 64
MAX_UPLOADS = 16
MAX_UPLOADS_OF_A_USER = 4

_TEND_EVERY_S = 0.2
_TIDY_EVERY_S = 3600.0
_RETOLD_AFTER_S = 60.0


class Seats:
    """How many may be under way at a time."""

    def __init__(self, what: str, in_all: int, for_each_user: int) -> None:
        self._what, self._in_all, self._for_each_user = what, in_all, for_each_user
        self._taken: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def taken_by(self, caller: Caller) -> Iterator[None]:
        with self._lock:
            if self._taken[caller.user] >= self._for_each_user:
                raise Conflict(f"a user may have {self._for_each_user} {self._what} at a time")
            if self._taken.total() >= self._in_all:
                raise Unavailable(f"the pool has its limit of {self._in_all} {self._what} at a time")
            self._taken[caller.user] += 1
        try:
            yield
        finally:
            with self._lock:
                self._taken -= Counter([caller.user])


class Remote:
    def __init__(
        self,
        pool: Pool,
        engine: Engine,
        latest: Mapping[str, Latest],
        folder: Path,
        wake: Callable[[], None],
        clock_s: Callable[[], float] = time.monotonic,
        workers: Executor | None = None,
    ) -> None:
        """`clock_s` never jumps, unlike the pool's. `workers` deliver the uploads."""
        self._clock_s = clock_s
        self._pool = pool
        self._engine = engine
        self.shelf = Shelf(folder, lambda: pool.clock() / SECOND_MS)
        self.idleness = Idleness(pool, latest, wake, clock_s)
        self.visits = Seats("shells, commands and forwarded connections", MAX_VISITS, MAX_VISITS_OF_A_USER)
        self.uploads = Seats("uploads under way", MAX_UPLOADS, MAX_UPLOADS_OF_A_USER)
        self._courier = Courier(pool, engine, self.shelf, clock_s, workers)
        self._chore = Chore("tending uploads and idle shells", self.tend, _TEND_EVERY_S)
        self._tidy_at = 0.0
        self._told_at: dict[tuple[str, str, str], float] = {}

    def start(self) -> None:
        self._chore.start()

    def close(self) -> None:
        self._chore.close()
        self._courier.close()

    def warnings(self) -> list[str]:
        return self._chore.problems

    def uploads_in_use(self) -> set[str]:
        return needs.of_live_work(self._pool)

    def destination(
        self, caller: Caller, reference: str, project: str | None, node: str | None
    ) -> tasks.Destination:
        pool = self._pool
        with pool.reading():
            workload = workloads.find(pool, caller, reference, project)
            tasks.require_entry(pool, caller, workload)
            return tasks.destination(pool, workload, node)

    def check_again(self, caller: Caller, where: tasks.Destination) -> None:
        """The policy may have changed since the visit began."""
        with self._pool.reading():
            if workload := self._pool.workloads.get(where.task.workload_id):
                tasks.require_entry(self._pool, caller, workload)

    def visit(self, caller: Caller, where: tasks.Destination, wanted: Wanted) -> socket.socket:
        what = f"forwarded port {wanted.port}" if wanted.port else "ran a command" if wanted.command else None
        self._announce(caller, where, f"{what or 'opened a shell'} on {where.task.node}")
        command = () if wanted.port else wrapping.visiting(wanted.command, where.upload_id, where.task.run_id)
        self.idleness.note_use(where.task.run_id)
        return self._engine.visit(where.task, msgspec.structs.replace(wanted, command=command))

    def _announce(self, caller: Caller, where: tasks.Destination, what: str) -> None:
        """A browser opens many connections, and a script may run many commands."""
        pool, now, key = self._pool, self._clock_s(), (caller.user, where.task.run_id, what)
        with pool.changing():
            self._told_at = {one: at for one, at in self._told_at.items() if at > now - _RETOLD_AFTER_S}
            if key not in self._told_at and (workload := pool.workloads.get(where.task.workload_id)):
                pool.announce("visited", workload, what, caller.user)
                self._told_at[key] = now

    def tend(self) -> list[str]:
        problems = self._courier.tend()
        self.idleness.watch()
        if self._clock_s() >= self._tidy_at:
            self._tidy_at = self._clock_s() + _TIDY_EVERY_S
            self.shelf.tidy(self.uploads_in_use(), needs.of_restarts(self._pool))
        return problems
