"""Turns the traces into a pool, jobs, an endpoint and requests. The traces have no quotas or priorities."""

import sys
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.replay import traces
from benchmarks.replay.traces import DAY_S, Job, Request

NODE_GPUS = 8
ENDPOINT = "chat"

_REPLICA_GPUS = 2
_GUARANTEED_REPLICAS = 2
_MAX_REPLICAS = 10
_OFFERED_LOAD = 2.0
_REQUESTS_PER_S = 5
_TOKEN_MS = 10
_PRIORITIES = ("low",) * 3 + ("normal",) * 6 + ("high",)
_PROGRAMS = Path(__file__).with_name("programs.py")


@dataclass(frozen=True)
class Scenario:
    seconds: int
    nodes: int
    quotas: dict[str, int]
    jobs: list[Job]
    requests: list[Request]
    rules: list[str]
    """How it was derived from the traces, in words."""

    def compress(self, trace_s: float) -> float:
        return trace_s * self.seconds / DAY_S

    def pool_spec(self) -> dict[str, object]:
        teams = {
            cluster: {"projects": [cluster], "quota": quota, "max_priority": "high"}
            for cluster, quota in self.quotas.items()
        }
        guaranteed = _GUARANTEED_REPLICAS * _REPLICA_GPUS
        return {
            "kind": "pool",
            "teams": {**teams, "product": {"projects": [ENDPOINT], "max_priority": "serving"}},
            "guarantees": {ENDPOINT: {"project": ENDPOINT, "gpus": guaranteed, "block": _REPLICA_GPUS}},
            # The defaults of 5 and 10 minutes, on the day's clock.
            "eviction": {"min_runtime": self._duration(300), "hold_after": self._duration(600)},
        }

    def job_spec(self, job: Job, logs: Path) -> dict[str, object]:
        nodes = -(-job.gpus // NODE_GPUS)
        return {
            "name": f"job-{job.id}",
            "project": job.cluster,
            "priority": _PRIORITIES[zlib.crc32(job.id.encode()) % len(_PRIORITIES)],
            "nodes": nodes,
            "gpus": -(-job.gpus // nodes),
            "command": _command("job", logs, job.cluster, self.compress(job.duration_s)),
            "workdir": str(logs),
        }

    def endpoint_spec(self, logs: Path) -> dict[str, object]:
        return {
            "kind": "endpoint",
            "name": ENDPOINT,
            "project": ENDPOINT,
            "guarantee": ENDPOINT,
            "priority": "serving",
            "gpus": _REPLICA_GPUS,
            "command": _command("replica", logs, ENDPOINT, _TOKEN_MS / 1000),
            "workdir": str(logs),
            "ready": "/health",
            "replicas": {"min": 1, "max": _MAX_REPLICAS},
            "target_concurrency": 3,
            "scale_down_after": "5s",
        }

    def _duration(self, trace_s: float) -> str:
        return f"{round(self.compress(trace_s) * 1000)}ms"


def build_scenario(data: Path, *, seconds: int, nodes: int) -> Scenario:
    all_jobs = traces.read_jobs(data / traces.JOBS)
    all_requests = traces.read_requests(data / traces.REQUESTS)
    day, day_jobs = traces.busiest_day(all_jobs)
    shared_gpus = nodes * NODE_GPUS - _GUARANTEED_REPLICAS * _REPLICA_GPUS
    # Each block of the guarantee may break into a node of its own.
    widest = (nodes - _GUARANTEED_REPLICAS) * NODE_GPUS
    sample = traces.sample_jobs(day_jobs, widest=widest, gpu_seconds=_OFFERED_LOAD * shared_gpus * DAY_S)
    stride, requests = traces.thin_requests(all_requests, seconds=seconds, at_most=seconds * _REQUESTS_PER_S)
    quotas = _quotas(all_jobs, shared_gpus)
    rules = [
        f"Day {day}, counting from 0, has the most submissions: {len(day_jobs):,} jobs from "
        f"{len({job.cluster for job in day_jobs})} of the {len(quotas)} clusters. It is played in "
        f"{seconds} s on {nodes} virtual nodes of {NODE_GPUS} GPUs, starting empty.",
        f"{len(sample.jobs):,} jobs are sampled: one in {sample.stride} of each width, by arrival, which "
        f"is the most that ask for up to {_OFFERED_LOAD:.0%} of the day's shared GPU time. Multi-node: "
        f"{sum(job.gpus > NODE_GPUS for job in sample.jobs)}. Left out as wider than {widest} GPUs: "
        f"{sample.too_wide}. None is left out for its length; what is unfinished at midnight is stopped.",
        "Each cluster is a team and a project, with a quota by its share of the whole trace's GPU time. "
        "A hash of its id makes a job low, normal or high, at odds of 3 to 6 to 1.",
        f"The hour of requests is played over the same {seconds} s: one in {stride} of its "
        f"{len(all_requests):,}, each streaming its GeneratedTokens at {_TOKEN_MS} ms a token.",
    ]
    return Scenario(seconds, nodes, quotas, sample.jobs, requests, rules)


def _quotas(jobs: list[Job], gpus: int) -> dict[str, int]:
    gpu_seconds: Counter[str] = Counter()
    for job in jobs:
        gpu_seconds[job.cluster] += round(job.gpus * job.duration_s)
    return {cluster: gpus * used // gpu_seconds.total() for cluster, used in gpu_seconds.items()}


def _command(*arguments: object) -> list[str]:
    # The ledger counts the interpreter's start and the program's own log cannot, so it is kept short.
    return [sys.executable, "-I", "-S", str(_PROGRAMS), *map(str, arguments)]
