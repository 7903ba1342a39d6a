"""Carries out the idle policy. Warnings live in memory, so a restart gives every job its full time anew."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from gpupool.control.holders import Holder, holders
from gpupool.control.pool import Pool
from gpupool.control.telemetry.board import Latest
from gpupool.control.work import workloads
from gpupool.domain.instants import to_datetime
from gpupool.domain.states import WorkloadState
from gpupool.domain.units import format_duration
from gpupool.domain.views.pool import WorkloadInfo
from gpupool.policy.idleness import IDLE_POLICY, IdleRule, IdleWarning, Spell, Step, common_spell, next_step

_Info = TypeVar("_Info", bound=WorkloadInfo)


class IdleWatch:
    def __init__(self, pool: Pool, latest: Mapping[str, Latest], wake_loop: Callable[[], None]) -> None:
        self._pool = pool
        self._latest = latest
        self._wake_loop = wake_loop
        self._warnings: dict[str, tuple[IdleWarning, str]] = {}

    def with_warning(self, info: _Info) -> _Info:
        warned = self._warnings.get(info.id)
        if warned is None or info.state != WorkloadState.RUNNING:
            return info
        return replace(info, reason_code="idle", reason=warned[1])

    def watch(self) -> None:
        pool = self._pool
        if pool.spec.idle.warn_after_ms is None:
            self._warnings = {}
            return
        with pool.reading():
            jobs = [one for one in holders(pool) if one.workload_id not in pool.endpoint_ids]
        idle = [job for job in jobs if self._spell(job)]
        warnings, has_stopped = {}, False
        with pool.changing():
            for job in idle:
                step, rule = self._judge(job)
                if step is Step.WAIT:
                    warnings[job.workload_id] = self._warnings[job.workload_id]
                elif step is Step.WARN:
                    warnings[job.workload_id] = self._warn(job, IdleWarning(pool.now_ms, rule))
                elif step is Step.STOP:
                    why = f"all its GPUs were idle for {format_duration(rule.stop_after_ms or 0)}"
                    workloads.stop(pool, pool.workloads[job.workload_id], IDLE_POLICY, why)
                    has_stopped = True
        # Only a warning that was saved as an event counts.
        self._warnings = warnings
        if has_stopped:
            self._wake_loop()

    def _spell(self, job: Holder) -> Spell | None:
        now_ms, spells = self._pool.clock(), []
        for placement in job.placements:
            latest = self._latest.get(placement.node)
            spells += [latest.idle_spell(index, now_ms) if latest else None for index in placement.gpus]
        return None if job.started_ms is None else common_spell(spells, job.started_ms, now_ms)

    def _judge(self, job: Holder) -> tuple[Step, IdleRule]:
        pool, run = self._pool, job.run
        idle = pool.spec.idle
        is_unchanged = run is None or (pool.runs.get(run.id) is run and run.stop_cause is None)
        if idle.warn_after_ms is None or not is_unchanged:
            return Step.CLEAR, IdleRule(0, None)
        rule = IdleRule(idle.warn_after_ms, idle.stop_after_ms if _may_stop(pool, job) else None)
        warned = self._warnings.get(job.workload_id)
        return next_step(self._spell(job), warned[0] if warned else None, rule), rule

    def _warn(self, job: Holder, warning: IdleWarning) -> tuple[IdleWarning, str]:
        pool = self._pool
        words = f"all its GPUs have been idle for over {format_duration(warning.rule.warn_after_ms)}"
        if warning.stop_ms is not None:
            due = to_datetime(warning.stop_ms, pool.spec.zone).isoformat(timespec="seconds")
            words += f"; it is stopped at {due} unless it uses one"
        pool.announce("idle", pool.workloads.get(job.workload_id) or pool.name_of(job.workload_id), words)
        return warning, words


def _may_stop(pool: Pool, job: Holder) -> bool:
    run = job.run
    if run is None or run.holder_id is not None or pool.state.holdings[run.demand_id].block is not None:
        return False
    return pool.spec.eviction.mode == "enforce" and (pool.stewardship.manages or not pool.is_on_cluster)
