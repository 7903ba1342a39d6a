"""Keeps each run's pods as they should be, and its report up to date."""

import logging
import threading
from collections.abc import Callable, Container
from functools import partial

from gpupool.domain.report import RunReport
from gpupool.engines.kubernetes.actions import Actions, now_ms
from gpupool.engines.kubernetes.errands import Errands
from gpupool.engines.kubernetes.roster import Roster
from gpupool.engines.kubernetes.runs import Errand, Run
from gpupool.engines.kubernetes.verdicts import verdict_on

_ROUND_S = 1.0

_log = logging.getLogger(__name__)


class Keeper:
    """It looks at a run whenever that changes, and at all of them every second."""

    def __init__(
        self, roster: Roster, actions: Actions, lost_nodes: Container[str], on_news: Callable[[], None]
    ) -> None:
        self.start_timeout_ms = 2**62
        self.reports: dict[str, RunReport] = {}
        """Read it under the roster's lock."""
        self._roster = roster
        self._actions = actions
        self._lost_nodes = lost_nodes
        self._on_news = on_news
        self._errands = Errands("kubernetes-pods", 8, self.look_at)
        self._copies = Errands("kubernetes-logs", 4)
        self._is_started = False
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._make_rounds, name="kubernetes-keeper", daemon=True)

    def start(self) -> None:
        """Once the roster has all pods, so that no gang seems to lack one."""
        with self._roster.lock:
            if not self._is_started:
                self._is_started = True
                for run_id in list(self._roster.runs):
                    self.look_at(run_id)
                self._thread.start()

    def problems(self) -> list[str]:
        return self._errands.problems()

    def look_at(self, run_id: str) -> None:
        with self._roster.lock:
            if not self._is_started or (run := self._roster.runs.get(run_id)) is None:
                return
            if run.is_forgotten:
                self.reports.pop(run_id, None)
            elif (report := run.report(self._lost_nodes, now_ms())) != self.reports.get(run_id):
                self.reports[run_id] = report
                self._on_news()
            if errand := self._next_errand(run):
                self._errands.run(run_id, errand)

    def close(self) -> None:
        self._is_closed.set()
        if self._is_started:
            self._thread.join()
        self._errands.close()
        self._copies.close()

    def _next_errand(self, run: Run) -> Errand | None:
        actions = self._actions
        if run.creation:
            return run.creation
        if run.is_forgotten:
            return partial(actions.let_go, run)
        if order := run.unsent_order(now_ms()):
            return partial(actions.stop, run, order)
        for rank, pod in run.pods.items():
            if pod.deleted_ms is not None and pod.state.running and rank not in run.ends:
                self._copies.run(pod.name, partial(run.logs[rank].follow, pod))
            elif pod.deleted_ms is None and (
                verdict := pod.verdict or verdict_on(pod, run.tasks[rank], self.start_timeout_ms, now_ms())
            ):
                return partial(actions.give_up, run, rank, pod, verdict)
        master = run.master_address()
        return partial(actions.let_begin, run, master) if master else None

    def _make_rounds(self) -> None:
        while not self._is_closed.wait(_ROUND_S):
            with self._roster.lock:
                runs = list(self._roster.runs.values())
            for run in runs:
                try:
                    self._look_in_on(run)
                except Exception:
                    _log.exception("cannot keep run %s", run.id)

    def _look_in_on(self, run: Run) -> None:
        with self._roster.lock:
            pods = list(run.pods.items())
            is_up = len(pods) == run.size and all(pod.state.running and not pod.deleted_ms for _, pod in pods)
            if not is_up or run.creation or run.deadline_ms or run.is_forgotten or run.master_address():
                self.look_at(run.id)
        for rank, pod in pods:
            if not pod.is_over and pod.node not in self._lost_nodes and run.logs[rank].is_due(pod):
                self._copies.run(pod.name, partial(run.logs[rank].update, pod))
