"""Plays the workload on a real pool, through its public API and its gateway."""

import os
import sched
import statistics
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from benchmarks.fidelity.evidence import Span, logged_spans
from benchmarks.fidelity.latency import measure_launch_ms
from benchmarks.fidelity.pools import RealPool
from benchmarks.fidelity.specs import ENDPOINT, SERVER, endpoint_spec, job_spec
from benchmarks.fidelity.workload import TEAMS, Job, Workload
from benchmarks.replay.comparison import read_logs
from benchmarks.replay.traffic import stream_chat

_MAX_OPEN_CALLS = 128
_PATIENCE_S = 900
_LOOK_EVERY_S = 10


class Recording(NamedTuple):
    launch_ms: int
    began: float
    submitted: dict[str, float]
    logged: list[Span]
    accounted: list[Span] | None
    job_states: dict[str, int]
    failed_requests: int
    load_average: float
    events: list[tuple[float, str, str]]
    """The pool's own: time, kind and message. No figure is taken from them."""


def play(
    real_pool: Callable[[], AbstractContextManager[RealPool]],
    workload: Workload,
    await_others: Callable[[], object],
) -> Recording:
    with real_pool() as pool:
        await_others()
        launch_ms = measure_launch_ms(pool, _folder_for_all(pool.folder / "latency-logs"))
        logs = _folder_for_all(pool.folder / "own-logs")
        pool.client_of(SERVER).apply(endpoint_spec(logs))
        pool.admin.wait(ENDPOINT, timeout_s=90)
        await_others()
        player = _Player(pool, logs)
        began = player.play(workload)
        ended = [pool.admin.wait(job.result(), timeout_s=_PATIENCE_S) for job in player.job_ids]
        events = pool.admin.events(limit=10_000)
        return Recording(
            launch_ms,
            began,
            {job.name: player.submitted[job.name] for job in workload.jobs},
            logged_spans(read_logs(logs)),
            pool.accounting() if pool.accounting else None,
            dict(Counter(job.state for job in ended)),
            sum(answer.result() is not None for answer in player.answers),
            statistics.mean(player.load_averages),
            [(event.time.timestamp(), event.kind, event.message) for event in events],
        )


class _Player:
    """Calls are made on threads, so that a slow one holds up no other."""

    def __init__(self, pool: RealPool, logs: Path) -> None:
        self._admin, self._logs = pool.admin, logs
        self._clients = {team: pool.client_of(team) for team in TEAMS}
        self.submitted: dict[str, float] = {}
        self.job_ids: list[Future[str]] = []
        self.answers: list[Future[str | None]] = []
        self.load_averages: list[float] = []

    def play(self, workload: Workload) -> float:
        """Returns when it began, once all is submitted and the endpoint has stopped."""
        chat = self._admin.status().gateway_url, self._admin.create_key(ENDPOINT).secret or "", ENDPOINT
        timetable, began = sched.scheduler(time.time), time.time()

        def submit(job: Job) -> None:
            self.job_ids.append(callers.submit(self._submit, job))

        def send(tokens: int) -> None:
            self.answers.append(callers.submit(stream_chat, *chat, tokens))

        for job in workload.jobs:
            timetable.enterabs(began + job.submit_ms / 1000, 0, submit, (job,))
        for request in workload.requests:
            timetable.enterabs(began + request.sent_s, 0, send, (request.tokens,))
        for at_s in range(0, workload.length_ms // 1000, _LOOK_EVERY_S):
            timetable.enterabs(began + at_s, 0, lambda: self.load_averages.append(os.getloadavg()[0]))
        endpoint_id = self._admin.show(ENDPOINT).id
        timetable.enterabs(began + workload.length_ms / 1000, 0, self._admin.stop, (endpoint_id,))
        with ThreadPoolExecutor(_MAX_OPEN_CALLS) as callers:
            timetable.run()
        return began

    def _submit(self, job: Job) -> str:
        self.submitted[job.name] = time.time()
        return self._clients[job.team].submit(job_spec(job, self._logs)).id


def _folder_for_all(path: Path) -> Path:
    path.mkdir()
    path.chmod(0o1777)
    return path
