"""Estimates when waiting jobs start, from time limits and from how long the same commands took before."""

import json
import threading
import time
from collections import defaultdict
from dataclasses import replace
from itertools import islice
from statistics import median_high
from typing import TypeVar

from gpupool.control.pool import Pool
from gpupool.domain.views.pool import WorkloadInfo
from gpupool.policy.demand import Demand
from gpupool.policy.foresight import Foresight
from gpupool.policy.state import PoolState

_Info = TypeVar("_Info", bound=WorkloadInfo)

_BUDGET_S = 0.2
"""Of processor time. Jobs that the play has not come to by then have no estimate."""
_MOST_DECISIONS = 2000
_REST_FOR_COST = 100
_FREE_S = 0.01
_LIFE_MS = 5000
_SUCCESSES_READ = 2000
_WITHOUT_ESTIMATE = ("starting", "dependency", "backoff", "engine_unavailable", "cluster_queue")


class Forecast:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._lock = threading.Lock()
        self._starts_ms: dict[str, int | None] = {}
        self._made_ms = 0
        self._rested_s = 0.0

    def added_to(self, info: _Info) -> _Info:
        """Call it outside the pool's lock."""
        if info.state != "waiting" or info.reason_code in _WITHOUT_ESTIMATE:
            return info
        pool, job_id = self._pool, self._first_task(info.id) if info.tasks else info.id
        if job_id is None:
            return info
        with self._lock:
            is_stale = job_id not in self._starts_ms or pool.clock() - self._made_ms > _LIFE_MS
            if is_stale and time.monotonic() >= self._rested_s:
                began_s, self._made_ms = time.thread_time(), pool.clock()
                self._starts_ms = self._play(began_s + _BUDGET_S)
                self._rested_s = time.monotonic() + _REST_FOR_COST * (time.thread_time() - began_s - _FREE_S)
            start_ms = self._starts_ms.get(job_id)
        # One that has passed was wrong, and says nothing of the real start.
        is_ahead = start_ms is not None and start_ms + _LIFE_MS >= pool.clock()
        return replace(info, estimated_start_at=pool.local_time(start_ms)) if is_ahead else info

    def _first_task(self, array_id: str) -> str | None:
        with self._pool.reading():
            return min((task.id for task in self._pool.tasks_of(array_id)), default=None)

    def _play(self, until_s: float) -> dict[str, int | None]:
        pool = self._pool
        with pool.reading():
            live, now_ms, nodes = pool.state, pool.now_ms, list(pool.nodes.values())
            holdings, queue = list(live.holdings.values()), list(live.queue.demands.values())
            workloads, state = dict(pool.workloads), PoolState(replace(live.rules, places=True))
        usual_ms = self._usual_lengths_ms()

        def length_of(demand: Demand, so_far_ms: int) -> int | None:
            job, limit_ms = workloads.get(demand.id), demand.ask.time_limit_ms
            usual = usual_ms.get((job.project, json.dumps(job.spec.command))) if job else None
            return limit_ms if usual is None or usual < so_far_ms else min(usual, limit_ms or usual)

        for node in nodes:
            state.set_node(node)
        for demand in queue:
            state.enqueue(demand)
        known: dict[str, int | None] = dict.fromkeys(workloads)
        foresight = Foresight(state, holdings, length_of, now_ms)
        for _ in islice(foresight.decisions(), _MOST_DECISIONS):
            if time.thread_time() > until_s:
                break
        return known | foresight.starts_ms

    def _usual_lengths_ms(self) -> dict[tuple[str, str], int]:
        lengths: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for project, command, length_ms in self._pool.store.lengths_of_successes(_SUCCESSES_READ):
            lengths[project, json.dumps(command)].append(length_ms)
        return {key: median_high(latest[:20]) for key, latest in lengths.items()}
