"""The first start after a restore. The record is older than the engine, which no crash would leave it."""

import time
from collections.abc import Mapping
from dataclasses import replace

from gpupool.control import blocks
from gpupool.control.pool import Pool
from gpupool.control.work import runs
from gpupool.domain.errors import Unavailable
from gpupool.domain.report import RunReport, TaskReport
from gpupool.domain.run import StopCause
from gpupool.domain.units import SECOND_MS, count_of
from gpupool.engines.protocol import Engine, Orchestrator
from gpupool.ledger.record.facts import Entry, NodeFact
from gpupool.store.copies import RESTORED_MARK

_GRACE_MS = 10 * SECOND_MS
_GIVES_UP_MS = 45 * SECOND_MS
_POLL_S = 0.1


def recover(pool: Pool, engine: Engine) -> list[str]:
    """Before the pool takes in its first observation. Returns warnings."""
    if not (taken_ms := pool.marks.get(RESTORED_MARK)):
        return []
    if isinstance(engine, Orchestrator):
        engine.configure(pool.spec.kubernetes)
    if engine.cluster:
        engine.cluster.steward(pool.stewardship)
    reports, stopped = _end_strays(pool, engine)
    with pool.changing():
        _settle_runs(pool, reports, taken_ms)
        if not pool.is_on_cluster:
            _blank_out(pool, taken_ms)
        news = f"the pool was restored to {pool.local_time(taken_ms):%Y-%m-%d %H:%M:%S %Z}"
        news += f", and stopped {count_of(stopped, 'run')} that began later" if stopped else ""
        pool.announce("pool", pool.spec.name, news)
        pool.save_mark(RESTORED_MARK, 0)
    return [news] if stopped else []


def _end_strays(pool: Pool, engine: Engine) -> tuple[Mapping[str, RunReport], int]:
    """They go before the first decision, which could give out their GPUs, and even their ids, again."""
    known = {*pool.runs, *(ticket.id for ticket in pool.tickets.values()), *blocks.holder_ids(pool)}
    began_ms, stopped = pool.clock(), set[str]()
    while True:
        reports = engine.observe().runs
        if not (strays := reports.keys() - known):
            return reports, len(stopped)
        if pool.clock() - began_ms > _GIVES_UP_MS:
            raise Unavailable(
                f"run {min(strays)} began after the backup, and has yet to end. Run `gpupool up` again"
            )
        for run_id in strays:
            if reports[run_id].ended:
                engine.forget(run_id)
            elif run_id not in stopped:
                engine.stop(run_id, began_ms + _GRACE_MS)
                stopped.add(run_id)
        time.sleep(_POLL_S)


def _settle_runs(pool: Pool, reports: Mapping[str, RunReport], taken_ms: int) -> None:
    for run in [one for one in pool.runs.values() if one.started_ms is not None]:
        if (report := reports.get(run.id)) is None:
            # Nobody is charged for longer than it is known to have run.
            runs.take_report(pool, run, RunReport((TaskReport(ended_ms=taken_ms, lost=True),)))
        elif (run.address and not report.address) or (run.holder_id and not report.tasks[0].started_ms):
            # Slurm alone tells neither where a replica listens nor whether a step still runs.
            runs.begin_stop(pool, run, StopCause.NODE_FAULT, "its runner's record was not in the backup")


def _blank_out(pool: Pool, taken_ms: int) -> None:
    """Who had the GPUs since the backup is lost, so they were not free. A cluster's accounting would tell."""
    for span in pool.store.open_spans():
        if isinstance(span.fact, NodeFact) and taken_ms < pool.now_ms:
            unknown = Entry(
                max(taken_ms, span.start_ms), span.subject, replace(span.fact, condition="unknown")
            )
            pool.record_all([unknown, Entry(pool.now_ms, span.subject, span.fact)])
    pool.save_observed(pool.now_ms)
