"""Reads the two traces, and picks from them what a small pool can take."""

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
JOBS = "jobs/microsoft-itp"
REQUESTS = "requests/azure-2023"
SOURCES = {
    JOBS: "the ITP traces of microsoft/elasticflow-traces",
    REQUESTS: "AzureLLMInferenceTrace_conv.csv of Azure/AzurePublicDataset",
}
DAY_S = 86_400


class Job(NamedTuple):
    id: str
    cluster: str
    submitted_s: float
    duration_s: float
    gpus: int

    @property
    def gpu_seconds_in_day(self) -> float:
        """What it would use before midnight if it started at once."""
        return self.gpus * min(self.duration_s, DAY_S - self.submitted_s % DAY_S)


class Request(NamedTuple):
    sent_s: float
    tokens: int


class Sample(NamedTuple):
    jobs: list[Job]
    stride: int
    too_wide: int


def read_jobs(folder: Path) -> list[Job]:
    jobs = []
    for file in sorted(folder.glob("*.csv")):
        for row in csv.DictReader(file.read_text().splitlines()):
            times = float(row["submission_time"]), float(row["duration"])
            jobs.append(Job(row["job_id"], file.stem, *times, int(row["num_gpu"])))
    return jobs


def read_requests(folder: Path) -> list[Request]:
    """In order, with times counted from the first."""
    files = sorted(folder.glob("*.csv"))
    rows = [row for file in files for row in csv.DictReader(file.read_text().splitlines())]
    timed = sorted((datetime.fromisoformat(row["TIMESTAMP"]), int(row["GeneratedTokens"])) for row in rows)
    return [Request((at - timed[0][0]).total_seconds(), tokens) for at, tokens in timed]


def busiest_day(jobs: Sequence[Job]) -> tuple[int, list[Job]]:
    """The day with the most submissions, and its jobs with times counted from its start."""
    submissions = Counter(int(job.submitted_s // DAY_S) for job in jobs)
    day = max(sorted(submissions), key=submissions.__getitem__)
    chosen = (job for job in jobs if job.submitted_s // DAY_S == day)
    return day, [job._replace(submitted_s=job.submitted_s % DAY_S) for job in chosen]


def sample_jobs(day: Sequence[Job], *, widest: int, gpu_seconds: float) -> Sample:
    """Every nth job of each width, for the smallest n at which they ask for no more than `gpu_seconds`.

    Going by width keeps the rare wide jobs, which an even sample of all would mostly miss.
    """
    by_width: defaultdict[int, list[Job]] = defaultdict(list)
    for job in sorted(day, key=_arrival):
        if job.gpus <= widest:
            by_width[job.gpus].append(job)
    too_wide = sum(job.gpus > widest for job in day)
    for stride in range(1, len(day) + 1):
        chosen = [job for jobs in by_width.values() for job in jobs[::stride]]
        if sum(job.gpu_seconds_in_day for job in chosen) <= gpu_seconds:
            return Sample(sorted(chosen, key=_arrival), stride, too_wide)
    raise ValueError("even one job of each width is more than the pool can take")


def thin_requests(requests: Sequence[Request], *, seconds: float, at_most: int) -> tuple[int, list[Request]]:
    """Every nth request, with the whole trace squeezed into `seconds`. Returns n too."""
    stride = -(-len(requests) // at_most)
    scale = seconds / requests[-1].sent_s
    return stride, [request._replace(sent_s=request.sent_s * scale) for request in requests[::stride]]


def _arrival(job: Job) -> tuple[float, str]:
    return job.submitted_s, job.id
