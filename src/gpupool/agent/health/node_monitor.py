"""Watches one real node. Its log, its reports and its checks have threads that never wait for each other."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from gpupool.agent.health.changes import Changes
from gpupool.agent.health.reporter import Deliver, Reporter, Trouble
from gpupool.health.sightings import Findings

CURSOR_FILE = "cursor"

_BATCH_S = 0.01
"""A flood is read that often, which the kernel's buffer outlasts."""
_UNWATCHED_S = 0.2
_LONGEST_WAIT_S = 5.0


class NodeMonitor:
    def __init__(self, root: Path, folder: Path) -> None:
        """Only this needs root, to open the kernel log. `folder` is for what outlasts a restart."""
        self._reporter = Reporter(root, folder / CURSOR_FILE)
        self._trouble = Trouble()
        self._is_closed, self._has_news = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []
        # Each look tries again, and reports why not.
        with suppress(OSError):
            self._reporter.feed.open()

    def start(self, deliver: Deliver) -> None:
        self._deliver, self._changes = deliver, Changes()
        for name, target in (("kernel-log", self._follow), ("health", self._keep_reporting)):
            self._threads.append(threading.Thread(target=target, name=name, daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        """If the machine is going down, the last report says so. Nothing is delivered afterwards."""
        self._is_closed.set()
        self._has_news.set()
        self._changes.stop()
        for thread in self._threads:
            thread.join()
        self._changes.close()
        self._reporter.feed.close()
        if self._reporter.shutdown.check(afresh=True):
            self._send()

    def _follow(self) -> None:
        reporter = self._reporter
        while not self._is_closed.is_set():
            if reporter.feed.device_fd is None and reporter.feed.path.is_file():
                self._changes.watch(reporter.root)
            due_s = reporter.due_s
            reporter.look()
            if reporter.due_s < due_s:
                self._has_news.set()
            if not reporter.feed.has_more:
                is_polled = not self._changes.watched and reporter.feed.path.is_file()
                self._changes.wait(_UNWATCHED_S if is_polled else _LONGEST_WAIT_S, reporter.feed.device_fd)
                self._is_closed.wait(_BATCH_S)

    def _keep_reporting(self) -> None:
        while not self._is_closed.is_set():
            if (idle_s := self._reporter.due_s - time.monotonic()) > 0:
                self._has_news.wait(min(idle_s, _LONGEST_WAIT_S))
                self._has_news.clear()
            else:
                self._send()

    def _send(self) -> None:
        try:
            self._reporter.send(self._deliver, Findings())
        except Exception as error:  # the events are kept, and whatever it is may pass
            self._trouble.note(error)
        else:
            self._trouble.note(None)
