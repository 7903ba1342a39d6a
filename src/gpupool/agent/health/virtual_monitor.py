"""Reports for all virtual nodes of a pool, on one thread. They have no GPUs, so only their logs count."""

import heapq
import logging
import math
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gpupool.agent.health import virtual_machine
from gpupool.agent.health.changes import Changes
from gpupool.agent.health.reporter import Reporter, Trouble
from gpupool.domain.health.report import HealthSink
from gpupool.health.sightings import Findings

_MADE_AT_ONCE = 32
"""The folders of further nodes are made a moment later, so that a large pool starts no slower."""
_TURN_NODES = 32
_BATCH_S = 0.02
"""What is due within it goes together, and a flood is read that often."""
_UNWATCHED_S = 2.0
_NOTHING = Findings()

_log = logging.getLogger(__name__)


class VirtualMonitor:
    def __init__(self, machines: Path, cursors: Path, nodes: Sequence[str], sink: HealthSink) -> None:
        self._machines, self._cursors, self._sink = machines, cursors, sink
        self._unmade = list(reversed(nodes))
        self._reporters: dict[str, Reporter] = {}
        self._queue: list[tuple[float, str]] = []
        self._due_s: dict[str, float] = {}
        """Of each node's entry in the queue. Its others are stale."""
        self._unread: set[str] = set()
        self._sweep_due_s = 0.0
        self._changes, self._trouble = Changes(), Trouble()
        self._is_closed = threading.Event()
        self._make(_MADE_AT_ONCE)
        self._thread = threading.Thread(target=self._run, name="health", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Nothing is delivered afterwards."""
        self._is_closed.set()
        self._changes.stop()
        self._thread.join()
        self._changes.close()

    def _make(self, count: int) -> None:
        for _ in range(min(count, len(self._unmade))):
            root = self._machines / (node := self._unmade.pop())
            try:
                virtual_machine.create(root)
            except OSError as error:
                _log.error("%s will send no health report: cannot make %s: %s", node, root, error.strerror)
            self._changes.watch(root)
            self._reporters[node] = Reporter(root, self._cursors / node, has_history=False)
            self._unread.add(node)

    def _run(self) -> None:
        while not self._is_closed.is_set():
            self._make(_TURN_NODES)
            self._sweep()
            for node in list(self._unread):
                self._reporters[node].look()
                if not self._reporters[node].feed.has_more:
                    self._unread.remove(node)
                self._schedule(node)
            self._send_due()
            if changed := self._changes.wait(self._idle_until_s() - time.monotonic()):
                self._unread.update(root.name for root in changed)
                self._is_closed.wait(_BATCH_S)

    def _idle_until_s(self) -> float:
        if self._unmade or self._unread:
            return 0.0
        is_all_watched = len(self._changes.watched) == len(self._reporters)
        next_s = self._queue[0][0] if self._queue else math.inf
        return next_s if is_all_watched else min(next_s, self._sweep_due_s)

    def _sweep(self) -> None:
        if len(self._changes.watched) < len(self._reporters) and time.monotonic() >= self._sweep_due_s:
            self._sweep_due_s = time.monotonic() + _UNWATCHED_S
            for node, reporter in self._reporters.items():
                if reporter.root not in self._changes.watched:
                    self._changes.watch(reporter.root)
                    self._unread.add(node)

    def _schedule(self, node: str) -> None:
        if (due_s := self._reporters[node].due_s) < self._due_s.get(node, math.inf):
            self._due_s[node] = due_s
            heapq.heappush(self._queue, (due_s, node))

    def _send_due(self) -> None:
        """A few, so that no log waits for every other node's heartbeat."""
        for _ in range(_TURN_NODES):
            if not self._queue or self._queue[0][0] > time.monotonic() + _BATCH_S or self._is_closed.is_set():
                return
            due_s, node = heapq.heappop(self._queue)
            if due_s != self._due_s.get(node):
                continue
            del self._due_s[node]
            try:
                self._reporters[node].send(partial(self._sink.take, node), lambda _: _NOTHING)
            except Exception as error:  # the events are kept, and whatever it is may pass
                self._trouble.note(error)
            self._schedule(node)
