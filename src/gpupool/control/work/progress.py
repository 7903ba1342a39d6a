"""Restarts jobs that show no progress. Quiet time is in memory, so a restart gives each its time anew."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from gpupool.client import streams
from gpupool.control.chore import Chore
from gpupool.control.pool import Pool
from gpupool.control.views.log_ends import EMPTY, last_bytes
from gpupool.control.work import runs
from gpupool.domain.errors import PoolError
from gpupool.domain.run import Run, StopCause
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.units import SECOND_MS, format_duration
from gpupool.domain.wire.agent_messages import HELLO_S
from gpupool.domain.wire.visit import Wanted
from gpupool.domain.workload import Workload
from gpupool.engines.protocol import Engine, LogPiece, LogSource

MOST_STALLS = 3

_EVERY_S = 1.0
_ANSWER_TIMEOUT_S = 10.0
_CHECKPOINT_AGE = (
    "/bin/sh",
    "-c",
    'at=$(date -r "$GPUPOOL_CHECKPOINT_DIR/.saved" +%s) && echo $(($(date +%s) - at - 1))',
)
_LOOKS_PER_TIMEOUT = 20
_LONGEST_STEP_MS = int(2 * HELLO_S * SECOND_MS)
"""A longer one spans a time in which an agent was silent, or this process stood still."""


class _Watched(NamedTuple):
    run: Run
    unix_user: str
    timeout_ms: int
    checkpoint_ms: int | None


@dataclass(slots=True)
class _Quiet:
    """How long a run was seen to do nothing."""

    counted_to_ms: int
    checkpoint_ms: int | None
    log_ends: list[LogPiece]
    length_ms: int = 0
    proven_ms: int = 0
    """Its length when the logs were last read."""


class ProgressWatch:
    def __init__(self, pool: Pool, engine: Engine, wake_loop: Callable[[], None]) -> None:
        self._pool = pool
        self._engine = engine
        self._wake_loop = wake_loop
        self._job_ids: list[str] = []
        self._listed_at_ms: int | None = None
        self._quiet: dict[str, _Quiet] = {}

    def watch(self) -> list[str]:
        pool = self._pool
        with pool.reading():
            watched, now_ms, is_blind = self._watched(), pool.now_ms, pool.engine_problem is not None
        self._quiet = {one.run.id: self._quiet.get(one.run.id) or _new_quiet(one, now_ms) for one in watched}
        cluster = self._engine.cluster
        heard_ms = cluster.agents_heard_ms() if cluster and watched else None
        for one in watched:
            quiet = self._quiet[one.run.id]
            if is_blind:
                quiet.counted_to_ms = now_ms
            elif self._has_stalled(one, quiet, min(now_ms, _seen_to_ms(one.run, heard_ms, now_ms))):
                with pool.changing():
                    _stop_if_unchanged(pool, one)
                self._wake_loop()
        return []

    def _watched(self) -> list[_Watched]:
        pool = self._pool
        # No two submissions share a time, and a live job cannot be changed.
        if self._listed_at_ms != pool.last_submitted_ms:
            self._listed_at_ms = pool.last_submitted_ms
            self._job_ids = [one.id for one in pool.workloads.values() if _timeout_ms(one)]
        watched = []
        for run in filter(None, map(pool.run_for, self._job_ids)):
            if run.started_ms is not None and run.stop_cause is None and not run.is_vacated:
                job, holding = pool.workloads[run.workload_id], pool.state.holdings[run.demand_id]
                watched.append(_Watched(run, job.unix_user, _timeout_ms(job), holding.checkpoint_ms))
        return watched

    def _has_stalled(self, one: _Watched, quiet: _Quiet, seen_to_ms: int) -> bool:
        if (step_ms := seen_to_ms - quiet.counted_to_ms) > 0:
            quiet.length_ms += step_ms if step_ms <= _LONGEST_STEP_MS else 0
            quiet.counted_to_ms = seen_to_ms
        is_overdue = quiet.length_ms >= one.timeout_ms
        if not is_overdue and quiet.length_ms - quiet.proven_ms < one.timeout_ms / _LOOKS_PER_TIMEOUT:
            return False
        try:
            log_ends = self._log_ends(one, quiet)
        except PoolError:
            quiet.length_ms = quiet.proven_ms
            return False
        if (log_ends, one.checkpoint_ms) != (quiet.log_ends, quiet.checkpoint_ms):
            self._quiet[one.run.id] = _Quiet(self._pool.clock(), one.checkpoint_ms, log_ends)
            return False
        # It takes a second look, since an agent counts as heard a moment before its delivery is on the disk.
        was_overdue, quiet.proven_ms = quiet.proven_ms >= one.timeout_ms, quiet.length_ms
        if was_overdue and self._pool.spec.engine == "kubernetes":
            quiet.length_ms = quiet.proven_ms = min(quiet.length_ms, self._checkpoint_age_ms(one))
            return quiet.length_ms >= one.timeout_ms
        return was_overdue

    def _checkpoint_age_ms(self, one: _Watched) -> int:
        """A pod reports its checkpoint only as it ends, so it is asked. One that cannot be has none."""
        run, said = one.run, bytearray()
        task = LogSource(run.workload_id, run.id, 0, one.unix_user, run.placements[0].node)
        with suppress(PoolError, ValueError), self._engine.visit(task, Wanted(_CHECKPOINT_AGE)) as visit:
            visit.settimeout(_ANSWER_TIMEOUT_S)
            if streams.follow(visit, lambda _, data: said.extend(data[: 20 - len(said)])) == 0:
                return max(int(said), 0) * SECOND_MS
        return one.timeout_ms

    def _log_ends(self, one: _Watched, quiet: _Quiet) -> list[LogPiece]:
        run = one.run
        return [
            last_bytes(self._engine, LogSource(run.workload_id, run.id, rank, one.unix_user, place.node), end)
            for rank, (place, end) in enumerate(zip(run.placements, quiet.log_ends, strict=True))
        ]


def progress_keeper(pool: Pool, engine: Engine, wake_loop: Callable[[], None]) -> Chore:
    return Chore("watching jobs' progress", ProgressWatch(pool, engine, wake_loop).watch, _EVERY_S)


def _timeout_ms(workload: Workload) -> int:
    return (workload.spec.progress_timeout_ms or 0) if isinstance(workload.spec, JobSpec) else 0


def _new_quiet(one: _Watched, now_ms: int) -> _Quiet:
    return _Quiet(now_ms, one.checkpoint_ms, [EMPTY] * len(one.run.placements))


def _seen_to_ms(run: Run, heard_ms: Mapping[str, int] | None, now_ms: int) -> int:
    """On a cluster, what a node wrote after its agent last spoke is not known."""
    return now_ms if heard_ms is None else min(heard_ms.get(place.node, 0) for place in run.placements)


def _stop_if_unchanged(pool: Pool, one: _Watched) -> None:
    run = pool.runs.get(one.run.id)
    if run is None or run.stop_cause or pool.state.holdings[run.demand_id].checkpoint_ms != one.checkpoint_ms:
        return
    job, mark = pool.workloads[run.workload_id], f"stalls of {run.workload_id}"
    stalls = 1 + (0 if _has_saved_since_a_stall(pool, one) else pool.marks.get(mark, 0))
    why = f"no output and no checkpoint for {format_duration(one.timeout_ms)}"
    if stalls < MOST_STALLS:
        runs.begin_stop(pool, run, StopCause.STALLED, why)
        pool.announce("stalled", job, f"{why}, so it is restarted")
    else:
        why += f", {stalls} times with no checkpoint between"
        runs.begin_stop(pool, run, StopCause.NO_PROGRESS, why)
        pool.announce("stalled", job, f"{why}, so it is given up")
    pool.save_mark(mark, stalls % MOST_STALLS)


def _has_saved_since_a_stall(pool: Pool, one: _Watched) -> bool:
    """A run also reports the checkpoint that it finds. What a stalled one saved as it left is no progress."""
    earlier = pool.store.runs_of(one.run.workload_id)
    ends_ms = [run.ended_ms or 0 for run in earlier if run.stop_cause is StopCause.STALLED]
    return (one.checkpoint_ms or 0) > max(ends_ms, default=0)
