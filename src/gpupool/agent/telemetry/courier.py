"""Takes readings from the buffer to the control plane, on a thread of its own."""

import logging
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from inotify_simple import INotify, flags

from gpupool.agent.telemetry import buffer
from gpupool.domain.errors import PoolError
from gpupool.domain.wire.agent_messages import MAX_READING_BYTES
from gpupool.domain.wire.readings import NodeReading

Take = Callable[[Sequence[NodeReading], bool], float]
"""As `ReadingSink.take`, for one node."""

_RETRY_S = 1.0
_LONGEST_PAUSE_S = 10.0
_EARLY_S = 0.5
"""A delivery goes with the sample nearest to when it is wanted, so that its newest reading is fresh."""

_log = logging.getLogger(__name__)


class Courier:
    def __init__(self, folder: Path, take: Take) -> None:
        self._buffer = buffer.Buffer(folder)
        self._take = take
        self._backlog: deque[Path] = deque()
        self._due_s = 0.0
        self._problem = ""
        self._inotify = INotify()
        self._inotify.add_watch(folder, flags.CLOSE_WRITE)
        self._is_closed = threading.Event()
        self._closing_fd = os.eventfd(0)
        self._poller = select.poll()
        for fd in (self._inotify.fileno(), self._closing_fd):
            self._poller.register(fd, select.POLLIN)
        self._thread = threading.Thread(target=self._run, name="readings", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Nothing is delivered afterwards."""
        self._is_closed.set()
        os.eventfd_write(self._closing_fd, 1)
        self._thread.join()
        self._inotify.close()
        os.close(self._closing_fd)

    def _run(self) -> None:
        while not self._is_closed.is_set():
            try:
                self._deliver_all()
            except Exception as error:  # the readings are safe on disk, and whatever it is may pass
                self._complain(error)
                self._is_closed.wait(_RETRY_S)
            else:
                self._problem = ""
                self._wait_until_due()

    def _deliver_all(self) -> None:
        self._backlog = self._backlog or deque(self._buffer.sealed())
        while self._backlog and not self._is_closed.is_set():
            self._deliver(self._backlog[0], has_more=True)
            self._backlog.popleft()
            self._backlog = self._backlog or deque(self._buffer.sealed())
        if not self._backlog:
            self._buffer.seal()
            paths = self._buffer.sealed()
            for path in paths:
                self._deliver(path, has_more=path != paths[-1])

    def _deliver(self, path: Path, has_more: bool) -> None:
        parcels = list(_parcels(buffer.read(path)))
        for parcel in parcels:
            began_s = time.monotonic()
            pause_s = self._take(parcel, has_more or parcel is not parcels[-1])
            self._due_s = began_s + min(pause_s, _LONGEST_PAUSE_S) - _EARLY_S
        path.unlink(missing_ok=True)

    def _wait_until_due(self) -> None:
        timeout_ms = None
        while self._poller.poll(timeout_ms) and not self._is_closed.is_set():
            if any(event.name == buffer.FRESH for event in self._inotify.read(timeout=0)):
                if (left_s := self._due_s - time.monotonic()) <= 0:
                    return
                # In case no other sample follows.
                timeout_ms = 1000 * (left_s + _RETRY_S + _EARLY_S)

    def _complain(self, error: Exception) -> None:
        if (problem := str(error)) != self._problem:
            is_foreseen = isinstance(error, PoolError | OSError)
            _log.warning("GPU readings wait on disk: %s", problem, exc_info=not is_foreseen)
            self._problem = problem


def _parcels(readings: Iterable[NodeReading]) -> Iterator[list[NodeReading]]:
    parcel: list[NodeReading] = []
    parcel_bytes = 0
    for reading in readings:
        if (size_bytes := len(msgspec.msgpack.encode(reading))) > MAX_READING_BYTES:
            gpus = tuple(msgspec.structs.replace(gpu, processes=None) for gpu in reading.gpus)
            reading, size_bytes = msgspec.structs.replace(reading, gpus=gpus), MAX_READING_BYTES
        if parcel_bytes + size_bytes > MAX_READING_BYTES:
            yield parcel
            parcel, parcel_bytes = [], 0
        parcel.append(reading)
        parcel_bytes += size_bytes
    if parcel:
        yield parcel
