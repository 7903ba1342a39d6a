"""One run as the engine keeps it: its pods, and its report."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpupool.domain.report import RunReport, TaskReport
from gpupool.engines.kubernetes import marks
from gpupool.engines.kubernetes.logs import LogCopy
from gpupool.engines.kubernetes.pods import LONGEST_DELETION_MS, Pod, Task, Verdict
from gpupool.engines.kubernetes.reports import address_of, task_report
from gpupool.policy.outcome import CANNOT_RUN

Errand = Callable[[], None]


class StopOrder(NamedTuple):
    deadline_ms: int
    is_near: bool


@dataclass(slots=True)
class Run:
    id: str
    size: int
    pods: dict[int, Pod] = field(default_factory=dict)
    tasks: dict[int, Task] = field(default_factory=dict)
    logs: dict[int, LogCopy] = field(default_factory=dict)
    creation: Errand | None = None
    """Until its pods have been made. An engine that finds a gang half made undoes it."""
    refusal: Verdict | None = None
    deadline_ms: int | None = None
    sent_order: StopOrder | None = None
    is_forgotten: bool = False
    ends: dict[int, TaskReport] = field(default_factory=dict)

    def report(self, lost_nodes: Container[str], now_ms: int) -> RunReport:
        tasks = tuple(self._task_report(rank, lost_nodes, now_ms) for rank in range(self.size))
        if self.size > 1:
            # A start bills the whole gang's GPUs, so none is from when another's pod may have had some.
            whole_ms = self._had_all_nodes_ms()
            tasks = tuple(
                replace(task, started_ms=whole_ms and task.started_ms and max(task.started_ms, whole_ms))
                for task in tasks
            )
        return RunReport(tasks, address_of(self.pods[0], self.tasks[0]) if 0 in self.pods else None)

    def unsent_order(self, now_ms: int) -> StopOrder | None:
        if self.deadline_ms is None:
            return None
        order = StopOrder(self.deadline_ms, self.deadline_ms - now_ms <= LONGEST_DELETION_MS)
        return None if order == self.sent_order else order

    def master_address(self) -> str | None:
        """Once every pod of a gang is up, and until all have been told."""
        pods = self.pods.values()
        if self.size == 1 or len(pods) < self.size or all(marks.MASTER in pod.annotations for pod in pods):
            return None
        is_begun = any(marks.MASTER in pod.annotations for pod in pods)
        is_up = all(pod.state.running and pod.deleted_ms is None for pod in pods)
        return self.pods[0].status.podIP if is_begun or is_up else None

    def _had_all_nodes_ms(self) -> int | None:
        bound = [pod for pod in self.pods.values() if pod.node is not None]
        is_begun = any(marks.MASTER in pod.annotations for pod in bound)
        return max(pod.bound_ms for pod in bound) if is_begun or len(bound) == self.size else None

    def _task_report(self, rank: int, lost_nodes: Container[str], now_ms: int) -> TaskReport:
        if rank in self.ends:
            return self.ends[rank]
        if pod := self.pods.get(rank):
            is_overdue = pod.deadline_ms is not None and now_ms > pod.deadline_ms
            is_abandoned = is_overdue and pod.node in lost_nodes and not pod.is_over
            report = task_report(pod, self.tasks[rank], is_abandoned, now_ms)
        elif self.creation:
            report = TaskReport()
        elif self.refusal:
            report = TaskReport(
                ended_ms=self.refusal.at_ms, exit_code=CANNOT_RUN, problem=self.refusal.problem
            )
        else:
            report = TaskReport(ended_ms=now_ms, lost=True, problem="its pod is missing")
        if report.ended_ms is not None:
            self.ends[rank] = report
        return report
