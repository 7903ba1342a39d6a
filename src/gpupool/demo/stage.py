"""Watches the demo's pool through its API, and shows what it sees."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable

from rich.console import Console, RenderableType
from rich.live import Live
from rich.text import Text

from gpupool.client.client import Client
from gpupool.demo.traffic import Traffic
from gpupool.demo.view import picture
from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX
from gpupool.domain.errors import PoolError
from gpupool.domain.views.pool import WorkloadInfo

_FRAME_S = 0.25
_PATIENCE_S = 90.0
_EVENTS_TOLD = ("evicted", "scaled", "fault", "repair", "recovered")
_VERBS = ("scaled", "started")
_LOG_LINES_TOLD = ("saved", "resumed")


class Stage:
    """On a terminal the picture is live. Into a pipe, it is printed once for each scene."""

    def __init__(self, client: Client, console: Console, live: Live, traffic: Traffic) -> None:
        self.workloads: dict[str, WorkloadInfo] = {}
        self.logs: defaultdict[str, list[str]] = defaultdict(list)
        self.seen_on_guaranteed_gpus: set[str] = set()
        self.events_seen: set[str] = set()
        self._headings = itertools.count(1)
        self._client = client
        self._console = console
        self._live = live
        self._traffic = traffic
        self._cursors: dict[str, str] = {}
        self._last_event = 0

    def scene(self, title: str, until: Callable[[], bool], then_s: float) -> None:
        """Plays until the condition has come true, and lingers so that it can be seen."""
        self.heading(title)
        frame = self.watch(until)
        ends_s = time.monotonic() + then_s
        while time.monotonic() < ends_s:
            time.sleep(_FRAME_S)
            frame = self._look()
        if not self._console.is_terminal:
            self._console.print(frame)

    def heading(self, title: str) -> None:
        self._console.print(Text(f"\n{next(self._headings)}. {title}", style="bold"))

    def watch(self, until: Callable[[], bool]) -> RenderableType:
        gives_up_s = time.monotonic() + _PATIENCE_S
        frame = self._look()
        while not until():
            if time.monotonic() > gives_up_s:
                raise PoolError(f"the demo gave up after {_PATIENCE_S:.0f} s in the scene above")
            time.sleep(_FRAME_S)
            frame = self._look()
        return frame

    def count(self, *states: str) -> int:
        return sum(
            workload.kind == "job" and workload.state in states for workload in self.workloads.values()
        )

    def _look(self) -> RenderableType:
        client, traffic = self._client, self._traffic
        for event in client.events(after=self._last_event):
            self._last_event = event.id
            self.events_seen.add(event.kind)
            if event.kind in _EVENTS_TOLD or (event.kind == "started" and "fault" in self.events_seen):
                self._tell(event.subject, (f"{event.kind} " if event.kind in _VERBS else "") + event.message)
        nodes, listed = client.nodes(), client.workloads(ended=100)
        listed = [workload for workload in listed if not workload.id.startswith(FOREIGN_PREFIX)]
        self.workloads = {workload.name: workload for workload in listed}
        for node in nodes:
            self.seen_on_guaranteed_gpus |= {
                one.workload for one in node.devices if one.guarantee and one.workload
            }
        for workload in listed:
            if workload.kind == "job":
                self._read_log(workload)
        last_lines = {name: lines[-1] for name, lines in self.logs.items() if lines}
        summary = f"gateway: {traffic.callers} callers, {traffic.summary}"
        frame = picture(nodes, listed, last_lines, summary)
        self._live.update(frame, refresh=True)
        return frame

    def _read_log(self, job: WorkloadInfo) -> None:
        page = self._client.log_page(job.id, cursor=self._cursors.get(job.id))
        self._cursors[job.id] = page.cursor
        for line in "".join(chunk.text for chunk in page.chunks if chunk.rank == 0).splitlines():
            if line:
                self.logs[job.name].append(line)
            if line.startswith(_LOG_LINES_TOLD):
                self._tell(job.name, line)

    def _tell(self, subject: str, message: str) -> None:
        self._console.print(Text(f"   {subject}: {message}"))
