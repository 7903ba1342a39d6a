"""Plays a scenario against a live pool, through its public API and its gateway."""

import json
import sched
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.replay.comparison import Agreement, ProcessLog, compare_projects, compare_total, read_logs
from benchmarks.replay.scenario import ENDPOINT, NODE_GPUS, Scenario
from benchmarks.replay.traces import Job
from benchmarks.replay.traffic import stream_chat
from benchmarks.scratch_pool import scratch_pool
from gpupool import Client
from gpupool.domain.views.pool import Verification, WorkloadDetail
from tests.support.waiting import eventually

_MAX_OPEN_REQUESTS = 128


@dataclass(frozen=True)
class Activity:
    """What the player saw while the day lasted."""

    job_ids: list[str]
    ready_replicas: list[int]
    waiting_jobs: list[int]
    request_failures: Counter[str]
    worst_lag_s: float
    """How far the submission of a job fell behind the trace."""


@dataclass(frozen=True)
class Outcome:
    activity: Activity
    jobs: list[WorkloadDetail]
    endpoint: WorkloadDetail
    logs: list[ProcessLog]
    total: Agreement
    projects: dict[str, Agreement]
    verification: Verification

    @property
    def passed(self) -> bool:
        return self.total.holds and self.verification.passed

    @property
    def tasks_started(self) -> int:
        """By the pool's account. Each should have left a log of its own."""
        runs = [run for workload in (*self.jobs, self.endpoint) for run in workload.runs]
        return sum(len(run.placements) for run in runs if run.started_at is not None)


def play(scenario: Scenario) -> Outcome:
    with scratch_pool(f"{scenario.nodes}x{NODE_GPUS}", json.dumps(scenario.pool_spec())) as pool:
        client, folder = pool.client, pool.folder / "own-logs"
        folder.mkdir()
        client.apply(scenario.endpoint_spec(folder))
        endpoint_id = client.wait(ENDPOINT, timeout_s=60).id
        activity = _play_day(client, scenario, folder)
        client.stop(endpoint_id)
        eventually(lambda: not client.workloads(), "all work to end", timeout_s=120)
        usage, logs = client.usage("project"), read_logs(folder)
        used = {row.project or "": row.used_gpu_hours * 3600 for row in usage.rows if row.used_gpu_hours}
        return Outcome(
            activity,
            jobs=[client.show(job_id) for job_id in activity.job_ids],
            endpoint=client.show(endpoint_id),
            logs=logs,
            total=compare_total(usage.gpu_hours["used"] * 3600, logs),
            projects=compare_projects(used, logs),
            verification=client.verify(),
        )


def _play_day(client: Client, scenario: Scenario, logs: Path) -> Activity:
    chat = client.status().gateway_url, client.create_key(ENDPOINT).secret or "", ENDPOINT
    job_ids: list[str] = []
    lags_s: list[float] = []
    ready_replicas: list[int] = []
    waiting_jobs: list[int] = []
    answers: list[Future[str | None]] = []

    def submit(job: Job, due: float) -> None:
        lags_s.append(time.monotonic() - due)
        job_ids.append(client.submit(scenario.job_spec(job, logs)).id)

    def send(tokens: int) -> None:
        answers.append(senders.submit(stream_chat, *chat, tokens))

    def look() -> None:
        ready_replicas.append(client.show(ENDPOINT).ready_replicas or 0)
        waiting_jobs.append(client.status().waiting_jobs)

    timetable, began = sched.scheduler(), time.monotonic()
    for job in scenario.jobs:
        due = began + scenario.compress(job.submitted_s)
        timetable.enterabs(due, 0, submit, (job, due))
    for request in scenario.requests:
        timetable.enterabs(began + request.sent_s, 0, send, (request.tokens,))
    for second in range(scenario.seconds + 1):
        timetable.enterabs(began + second, 0, look)
    with ThreadPoolExecutor(_MAX_OPEN_REQUESTS) as senders:
        timetable.run()
        _stop_jobs(client)
    failures = Counter(failure for answer in answers if (failure := answer.result()))
    return Activity(job_ids, ready_replicas, waiting_jobs, failures, max(lags_s))


def _stop_jobs(client: Client) -> None:
    jobs = [workload for workload in client.workloads() if workload.kind == "job"]
    # Those that wait go first, or they would start on the GPUs that the others leave.
    for job in sorted(jobs, key=lambda job: job.state != "waiting"):
        client.stop(job.id)
