"""A stand-in for the machines. It runs nothing, and a run ends when it is told to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from benchmarks.scale.site import OWNER
from gpupool.domain.node import Node
from gpupool.domain.report import RunReport, TaskReport
from gpupool.domain.run import Run
from gpupool.engines.protocol import EngineInfo, Launch, LogPiece, LogSource, Observation


class StandInEngine:
    cluster = None
    info = EngineInfo("local", "advisory", OWNER)

    def __init__(self, nodes: Sequence[Node], clock: Callable[[], int]) -> None:
        self.reports: dict[str, RunReport] = {}
        self.stopping: list[str] = []
        self._nodes = tuple(nodes)
        self._clock = clock
        self._wake: Callable[[], None] = lambda: None

    def adopt(self, runs: Iterable[Run]) -> None:
        """As if they had gone on while the control plane was down."""
        for run in runs:
            self._begin(run.id, len(run.placements), run.started_ms or run.decided_ms, bool(run.secret))

    def finish(self, run_id: str) -> None:
        report, now_ms = self.reports[run_id], self._clock()
        task = replace(report.tasks[0], ended_ms=now_ms, exited_ms=now_ms, exit_code=0)
        self.reports[run_id] = replace(report, tasks=(task,) * len(report.tasks))
        if run_id in self.stopping:
            self.stopping.remove(run_id)
        self._wake()

    def watch(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def observe(self) -> Observation:
        return Observation(self._nodes, dict(self.reports), watching_since_ms=0)

    def start(self, launch: Launch) -> None:
        if launch.run_id not in self.reports:
            self._begin(launch.run_id, len(launch.placements), self._clock(), launch.service is not None)
            self._wake()

    def stop(self, run_id: str, deadline_ms: int) -> None:
        report = self.reports[run_id]
        if report.tasks[0].signalled_ms is None:
            task = replace(report.tasks[0], signalled_ms=self._clock())
            self.reports[run_id] = replace(report, tasks=(task,) * len(report.tasks))
            self.stopping.append(run_id)

    def forget(self, run_id: str) -> None:
        del self.reports[run_id]

    def check_user(self, unix_user: str) -> None:
        pass

    def read_log(self, source: LogSource, offset: int, limit: int) -> LogPiece:
        return LogPiece(offset, b"")

    def close(self) -> None:
        pass

    def _begin(self, run_id: str, tasks: int, at_ms: int, is_replica: bool) -> None:
        task = TaskReport(started_ms=at_ms, ready=is_replica, startup_ms=1 if is_replica else None)
        self.reports[run_id] = RunReport((task,) * tasks)
