"""Follows the end of a workload's logs, however long they are and however fast they grow."""

from dataclasses import replace
from typing import NamedTuple

from gpupool.control.access.rights import require_project
from gpupool.control.pool import Pool
from gpupool.control.views import logs
from gpupool.control.views.log_ends import near_the_end
from gpupool.control.work import workloads
from gpupool.domain.role import Caller
from gpupool.domain.run import Run
from gpupool.domain.views.pool import LogChunk
from gpupool.domain.workload import Workload
from gpupool.engines.protocol import Engine, LogSource

MOST_NODES = 8
"""Of each run."""
MOST_REPLICAS = 16
_ENDED_RUNS = 3
_TAIL_BYTES = 64 * 1024


class News(NamedTuple):
    chunks: list[LogChunk]
    starts_over: bool
    """They replace what was read before."""
    is_cut: bool
    """Something before them, or beside them, is left out."""


class LogFollower:
    def __init__(self, pool: Pool, engine: Engine, caller: Caller, workload_id: str) -> None:
        self._pool, self._engine, self._caller, self._workload_id = pool, engine, caller, workload_id
        self._cursor: logs.Cursor | None = None
        self._is_cut = False

    def news(self) -> News:
        pool, cursor = self._pool, self._cursor
        with pool.reading():
            workload = workloads.find(pool, self._caller, self._workload_id)
            require_project(pool.spec, self._caller, workload.project)
            live = sorted(pool.runs_of(workload.id), key=lambda run: run.attempt)[-MOST_REPLICAS:]
        first = max(cursor.first_open if cursor else 1, workload.attempts - _ENDED_RUNS + 1)
        by_attempt = {run.attempt: run for run in (*pool.store.runs_of(workload.id, first), *live)}
        whole = [run for _, run in sorted(by_attempt.items())]
        runs = [replace(run, placements=run.placements[:MOST_NODES]) for run in whole]
        if starts_over := cursor is None:
            cursor = self._at_the_ends(workload, runs)
            self._is_cut = any(cursor.offsets.values()) or len(runs) < workload.attempts or runs != whole
        assert cursor is not None
        chunks, has_more = logs.read_page(self._engine, workload, runs, cursor)
        # A log that outruns the reader is picked up at its end again.
        self._cursor = None if has_more else cursor
        return News(chunks, starts_over, self._is_cut)

    def _at_the_ends(self, workload: Workload, runs: list[Run]) -> logs.Cursor:
        sources = {
            (run.attempt, rank): LogSource(workload.id, run.id, rank, workload.unix_user, placement.node)
            for run in runs
            for rank, placement in enumerate(run.placements)
        }
        share = _TAIL_BYTES // max(1, len(sources))
        offsets = {key: near_the_end(self._engine, source, share) for key, source in sources.items()}
        return logs.Cursor(runs[0].attempt if runs else 1, offsets)
