"""Stops jobs past their `idle_timeout`. Quiet time is in memory, so a restart gives each its time anew."""

import time
from collections.abc import Callable, Mapping

from gpupool.control.pool import Pool
from gpupool.control.remote.tasks import ChosenRuns
from gpupool.control.telemetry.board import Latest
from gpupool.control.work import workloads
from gpupool.domain.run import Run
from gpupool.domain.specs.work import JobSpec, WorkSpec
from gpupool.domain.units import SECOND_MS, format_duration
from gpupool.ledger.measures.samples import is_busy

IDLE_TIMEOUT = "the idle timeout"


class Idleness:
    def __init__(
        self,
        pool: Pool,
        latest: Mapping[str, Latest],
        wake_loop: Callable[[], None],
        clock_s: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock_s = clock_s
        self._pool = pool
        self._latest = latest
        self._wake_loop = wake_loop
        self._runs = ChosenRuns(pool, _timeout_ms)
        self._active_at: dict[str, float] = {}

    def note_use(self, run_id: str) -> None:
        if run_id in self._active_at:
            self._active_at[run_id] = self._clock_s()

    def watch(self) -> None:
        pool, watched, now = self._pool, self._runs.now(), self._clock_s()
        for run_id in self._active_at.keys() - {run.id for _, run in watched}:
            del self._active_at[run_id]
        for job, run in watched:
            # Nobody can reach it while the engine is away.
            if run.id not in self._active_at or pool.engine_problem or self._is_busy(run):
                self._active_at[run.id] = now
            elif (now - self._active_at[run.id]) * SECOND_MS >= _timeout_ms(job.spec):
                with pool.changing():
                    if run.id in pool.runs:
                        why = f"nobody used it for {format_duration(_timeout_ms(job.spec))}"
                        workloads.stop(pool, pool.workloads[job.id], IDLE_TIMEOUT, why)
                self._wake_loop()

    def _is_busy(self, run: Run) -> bool:
        for placement in run.placements:
            latest = self._latest.get(placement.node)
            if latest and latest.is_fresh(self._pool.clock()):
                readings = filter(None, map(latest.look.gpus.get, placement.gpus))
                if any(is_busy(gpu.utilization, gpu.sm_activity) for gpu in readings):
                    return True
        return False


def _timeout_ms(spec: WorkSpec) -> int:
    return (spec.idle_timeout_ms or 0) if isinstance(spec, JobSpec) else 0
