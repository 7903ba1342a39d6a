"""The CPU that a pool's own processes use while nothing happens."""

import sys
import time
from typing import NamedTuple

import psutil

from tests.support.live_pool import LivePool
from tests.support.waiting import eventually

SLEEPING_JOBS = 6

_WORK_MARKER = "BENCHMARK_WORK"
_SETTLE_S = 3


class CpuUse(NamedTuple):
    processes: int
    percent: float
    """Of one core."""


def add_idle_work(pool: LivePool) -> None:
    marked = {"env": {_WORK_MARKER: "1"}, "workdir": str(pool.folder)}
    for _ in range(SLEEPING_JOBS):
        pool.client.submit({**marked, "command": ["sleep", "3600"]})
    server = f"exec '{sys.executable}' -m http.server --bind 127.0.0.1 $PORT"
    pool.client.apply({**marked, "kind": "endpoint", "name": "idle", "command": server, "ready": "/"})
    pool.client.wait("idle", timeout_s=60)
    eventually(lambda: pool.client.status().running_jobs == SLEEPING_JOBS, "the jobs to run")


def measure(pool: LivePool, seconds: float) -> CpuUse:
    control_plane = psutil.Process(pool.client.status().pid)
    time.sleep(_SETTLE_S)
    before = {process: _cpu_seconds(process) for process in _own_processes(pool, control_plane)}
    began = time.monotonic()
    time.sleep(seconds)
    used = sum(_cpu_seconds(process) - spent for process, spent in before.items())
    elapsed = time.monotonic() - began
    if _own_processes(pool, control_plane) != set(before):
        raise RuntimeError("the pool's processes changed while it should have been idle")
    return CpuUse(len(before), 100 * used / elapsed)


def _own_processes(pool: LivePool, control_plane: psutil.Process) -> set[psutil.Process]:
    roots = {control_plane, *pool.processes()}
    family = roots.union(*(root.children(recursive=True) for root in roots))
    return {process for process in family if _WORK_MARKER not in process.environ()}


def _cpu_seconds(process: psutil.Process) -> float:
    """Of all its threads, ended ones too, to the nanosecond; and of any children that came and went."""
    # The id that clock_getcpuclockid(3) gives, which Python does not offer.
    cpu_clock = (~process.pid << 3) | 2
    times = process.cpu_times()
    return time.clock_gettime(cpu_clock) + times.children_user + times.children_system
