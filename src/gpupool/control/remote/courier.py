"""Carries each upload into the tasks that wait for it. A restart only has it ask each task once more."""

import logging
import socket
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack

from gpupool.client import streams
from gpupool.control.pool import Pool
from gpupool.control.remote import needs
from gpupool.control.remote.shelf import Shelf
from gpupool.control.remote.tasks import ChosenRuns, Destination, destination_in
from gpupool.control.wrappers import wrapping
from gpupool.domain.errors import NotFound, PoolError
from gpupool.domain.wire import frames
from gpupool.domain.wire.visit import Wanted
from gpupool.engines.protocol import Engine

_AT_ONCE = 8
_SILENCE_S = 600.0
_FIRST_PAUSE_S = 0.2
_LONGEST_PAUSE_S = 10.0
_LONGEST_PAUSE_ONCE_GIVEN_UP_S = 300.0
"""Each try may send the whole archive, and on Slurm uses one of the job's limited steps."""
_MOST_FAILURES = 3
_TOLD_AFTER_MISSES = 8
_KEPT_COMPLAINT_BYTES = 300

_log = logging.getLogger(__name__)

_Folder = tuple[str, str | None]


class _Delivery:
    def __init__(self, name: str, folder: _Folder) -> None:
        self.name = name
        self.folder = folder
        self.attempt: Future[None] | None = None
        self.is_done = False
        self.due_at = 0.0
        self.misses = self.failures = 0
        self.longest_pause_s = _LONGEST_PAUSE_S
        self.problem = ""

    @property
    def is_under_way(self) -> bool:
        return self.attempt is not None and not self.attempt.done()


class Courier:
    def __init__(
        self,
        pool: Pool,
        engine: Engine,
        shelf: Shelf,
        clock_s: Callable[[], float],
        workers: Executor | None,
    ) -> None:
        self._clock_s = clock_s
        self._pool = pool
        self._engine = engine
        self._shelf = shelf
        self._runs = ChosenRuns(pool, lambda spec: spec.upload_id)
        self._deliveries: dict[Destination, _Delivery] = {}
        self._workers = workers or ThreadPoolExecutor(_AT_ONCE, "uploads")
        self._streams: set[socket.socket] = set()
        self._is_closed = False

    def tend(self) -> list[str]:
        deliveries = {}
        for workload, run in self._runs.now():
            for rank in range(len(run.placements)):
                where = destination_in(workload, run, rank)
                # A replica of a forgotten version has its files, or is about to be retired.
                if where.upload_id is None:
                    continue
                folder = workload.uploads_id, where.upload_id
                deliveries[where] = self._deliveries.get(where) or _Delivery(workload.name, folder)
        self._deliveries = deliveries
        undone = {where: one for where, one in deliveries.items() if not one.is_done}
        if undone:
            self._begin_due(undone)
        stuck = {one.name: one.problem for one in undone.values() if one.misses >= _TOLD_AFTER_MISSES}
        return [f"cannot deliver the upload of {name}: {stuck[name]}" for name in sorted(stuck)[:3]]

    def _begin_due(self, undone: dict[Destination, _Delivery]) -> None:
        # Tasks often share their folder, so the others follow only once one has it.
        placed = {one.folder for one in self._deliveries.values() if one.is_done}
        under_way = Counter(one.folder for one in undone.values() if one.is_under_way)
        for where, one in sorted(undone.items(), key=lambda pair: pair[1].due_at):
            if under_way.total() >= _AT_ONCE:
                return
            is_due = not (one.is_under_way or one.is_done) and one.due_at <= self._clock_s()
            if is_due and (one.folder in placed or not under_way[one.folder]):
                under_way[one.folder] += 1
                one.attempt = self._workers.submit(self._attempt, where, one)

    def close(self) -> None:
        self._is_closed = True
        for stream in list(self._streams):
            streams.hang_up(stream)
        self._workers.shutdown(cancel_futures=True)

    def _attempt(self, where: Destination, delivery: _Delivery) -> None:
        try:
            if delivery.failures < _MOST_FAILURES:
                delivery.problem = self._deliver(where)
                delivery.failures += bool(delivery.problem)
                delivery.is_done = not delivery.problem
            elif not self._run(where, wrapping.giving_up(where.task.run_id, delivery.problem)):
                # That ends a job. A replica may be restarted in place, and then waits again.
                delivery.failures, delivery.longest_pause_s = 0, _LONGEST_PAUSE_ONCE_GIVEN_UP_S
        except NotFound as error:
            delivery.problem, delivery.failures = error.message, _MOST_FAILURES
        except PoolError as error:
            delivery.problem = delivery.problem if delivery.failures else error.message
        except Exception:
            _log.exception("delivering the upload of %s failed", delivery.name)
        delivery.misses = 0 if delivery.is_done else delivery.misses + 1
        delivery.due_at = self._clock_s() + min(
            _FIRST_PAUSE_S * 1.5 ** min(delivery.misses, 20), delivery.longest_pause_s
        )

    def _deliver(self, where: Destination) -> str:
        assert where.upload_id is not None
        kept = needs.of_endpoint(self._pool, where.task.workload_id)
        return self._run(where, wrapping.receiving(where.upload_id, kept))

    def _run(self, where: Destination, command: tuple[str, ...]) -> str:
        """Returns why the command failed. It gets the archive if it asks for it."""
        errors, feeders = streams.ErrorOutput(_KEPT_COMPLAINT_BYTES), list[threading.Thread]()
        with ExitStack() as stack:
            stream = stack.enter_context(self._engine.visit(where.task, Wanted(command)))
            stream.settimeout(_SILENCE_S)
            self._streams.add(stream)
            stack.callback(self._streams.discard, stream)

            def on_output(kind: bytes, data: bytes) -> None:
                if kind == frames.ERRORS:
                    errors.note(data)
                elif not feeders:
                    archive = stack.enter_context(self._shelf.open(where.upload_id or ""))
                    feeders.append(threading.Thread(target=streams.feed, args=(stream, archive.read)))
                    feeders[0].start()
                    stack.callback(feeders[0].join)
                    stack.callback(streams.hang_up, stream)

            status = 1 if self._is_closed else streams.follow(stream, on_output)
        return "" if status == 0 else errors.first_line() or f"unpacking ended with status {status}"
