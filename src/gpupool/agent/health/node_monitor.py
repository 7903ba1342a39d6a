"""Watches one real node. Its log, its reports and its checks have threads that never wait for each other."""

import math
import os
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from gpupool.agent.health.changes import Changes
from gpupool.agent.health.gpu_watch import GpuWatch
from gpupool.agent.health.machine_watch import MachineWatch, ScriptWatch
from gpupool.agent.health.reporter import Deliver, Reporter, Trouble
from gpupool.agent.health.rounds import Rounds
from gpupool.agent.health.watch import Pace
from gpupool.health.sightings import Findings

_CURSOR_FILE = "cursor"
_BATCH_S = 0.01
"""A flood is read that often, which the kernel's buffer outlasts."""
_UNWATCHED_S = 0.2
_LONGEST_WAIT_S = 5.0
_FIRST_LOOKS_S = 4.0
"""How long a first heartbeat waits for the checks, rather than say that the node is unknown."""
_USUAL_PACE = Pace()


class NodeMonitor:
    def __init__(self, root: Path, folder: Path, pace: Pace = _USUAL_PACE) -> None:
        """Only this needs root, to open the kernel log. `folder` is for what outlasts a restart."""
        self._root, self._folder, self._pace = root, folder, pace
        self._reporter, self._trouble = Reporter(root, folder / _CURSOR_FILE), Trouble()
        self._is_closed, self._has_news = threading.Event(), threading.Event()
        self._boot_id, self._patient_until_s = "", 0.0
        # Each look tries again, and reports why not.
        with suppress(OSError):
            self._reporter.feed.open()

    def start(self, deliver: Deliver) -> None:
        root, pace = self._root, self._pace
        self._deliver, self._changes = deliver, Changes()
        gpus = partial(GpuWatch, root, self._folder, pace, self._is_closed)
        self._gpus = Rounds("the GPUs", gpus, pace.look_s, self._tell)
        self._machine = Rounds("the machine", partial(MachineWatch, root), pace.look_s, self._tell)
        self._scripts = Rounds("the scripts", partial(ScriptWatch, root, pace), pace.scripts_s, self._tell)
        self._rounds = self._gpus, self._machine, self._scripts
        self._threads = [
            threading.Thread(target=self._follow, name="kernel-log", daemon=True),
            threading.Thread(target=self._keep_reporting, name="health", daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        """If the machine is going down, the last report says so. Nothing is delivered afterwards."""
        for rounds in self._rounds:
            rounds.close()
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
        feed = self._reporter.feed
        while not self._is_closed.is_set():
            is_file = feed.device_fd is None and os.path.isfile(feed.path)
            if is_file:
                self._changes.watch(self._root)
            self._reporter.look()
            if (boot := self._reporter.boot) and boot.id != self._boot_id:
                self._patient_until_s, self._boot_id = time.monotonic() + _FIRST_LOOKS_S, boot.id
                for rounds in self._rounds:
                    rounds.begin_boot(boot.id)
            self._has_news.set()
            if not feed.has_more:
                is_polled = is_file and not self._changes.watched
                self._changes.wait(_UNWATCHED_S if is_polled else _LONGEST_WAIT_S, feed.device_fd)
                self._is_closed.wait(_BATCH_S)

    def _tell(self) -> None:
        self._reporter.hurry()
        self._has_news.set()

    def _keep_reporting(self) -> None:
        while not self._is_closed.is_set():
            if (idle_s := self._due_s() - time.monotonic()) > 0:
                self._has_news.wait(min(idle_s, _LONGEST_WAIT_S))
                self._has_news.clear()
            else:
                self._send()

    def _due_s(self) -> float:
        due_s, boot = self._reporter.due_s, self._reporter.boot
        if boot is None or boot.id != self._boot_id:
            return math.inf
        if all(rounds.has_looked(boot.id) for rounds in self._rounds):
            return due_s
        return max(due_s, min(self._patient_until_s, self._reporter.events_due_s))

    def _send(self) -> None:
        try:
            receipt = self._reporter.send(self._deliver, self._findings)
        except Exception as error:  # the events are kept, and whatever it is may pass
            self._trouble.note(error)
            return
        self._trouble.note(None)
        if receipt:
            self._gpus.expect(receipt.expected)
            self._machine.expect(receipt.expected)

    def _findings(self, boot_id: str) -> Findings:
        """A site's scripts are not essential, so none makes the node unknown."""
        gpus, machine, scripts = (rounds.findings(boot_id) for rounds in self._rounds)
        conditions = {one.symptom[:2]: one for each in (scripts, machine, gpus) for one in each.conditions}
        return Findings(tuple(conditions.values()), gpus.blind + machine.blind, gpus.hardware)
