"""How well a job or an endpoint used the GPUs that it held."""

from collections.abc import Sequence

from gpupool.control.pool import Pool
from gpupool.domain.clusters.foreign_job import ForeignJob
from gpupool.domain.clusters.ticket import Ticket
from gpupool.domain.instants import to_ms
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from gpupool.domain.views.pool import Efficiency, RunInfo
from gpupool.ledger.record.facts import RunFact, Span, subject_of
from gpupool.ledger.record.gpu_ids import gpu_id

_MJ_A_KWH = 3_600_000_000
_CLOCK_SLACK_MS = 5 * MINUTE_MS


def efficiency_of(pool: Pool, runs: Sequence[RunInfo], foreign: ForeignJob | None) -> Efficiency | None:
    """Call it outside the pool's lock."""
    started = [run for run in runs if run.started_at and _gpus_of(run)]
    if not started:
        return None
    now_ms = pool.now_ms
    spans = {foreign.id: _foreign_spans(pool, foreign)} if foreign else _own_spans(pool, started)
    effort = pool.store.readings.effort_of({span.subject for own in spans.values() for span in own})
    held_ms = max(effort.measured_ms, sum(_held_ms(run, spans.get(run.id, ()), now_ms) for run in started))
    nodes = (pool.nodes.get(placement.node) for run in started for placement in run.placements)
    return Efficiency(
        gpu_hours=held_ms / HOUR_MS,
        busy_gpu_hours=effort.busy_ms / HOUR_MS if effort.measured_ms else None,
        idle_gpu_hours=(effort.measured_ms - effort.busy_ms) / HOUR_MS if effort.measured_ms else None,
        unmeasured_gpu_hours=(held_ms - effort.measured_ms) / HOUR_MS,
        busy_share=_ratio(effort.busy_ms, effort.measured_ms),
        mean_utilization=_ratio(effort.utilized_ms, effort.utilization_known_ms),
        mean_sm_activity=_ratio(effort.sm_active_ms, effort.sm_known_ms),
        peak_memory_bytes=effort.peak_memory_bytes,
        energy_kwh=effort.energy_mj / _MJ_A_KWH if effort.metered_ms else None,
        metered_gpu_hours=effort.metered_ms / HOUR_MS,
        virtual=any(node is not None and node.virtual for node in nodes),
    )


def _own_spans(pool: Pool, runs: Sequence[RunInfo]) -> dict[str, list[Span]]:
    """A run that was a job of a cluster's is in the ledger under the cluster's number for it."""
    run_ids = {subject_of(RunFact, run.id): run.id for run in runs}
    spans: dict[str, list[Span]] = {}
    for span in pool.store.spans_of(run_ids):
        spans.setdefault(run_ids[span.subject], []).append(span)
    others = [run.id for run in runs if run.id not in spans] if pool.is_on_cluster else []
    for ticket in pool.store.readings.tickets(others):
        numbered = pool.store.readings.spans_under(subject_of(RunFact, f"sacct/{ticket.engine_id}-"))
        spans[ticket.id] = [span for span in numbered if _was_open_for(ticket, span)]
    return spans


def _was_open_for(ticket: Ticket, span: Span) -> bool:
    """Slurm reuses its numbers."""
    submitted_ms = _submitted_s(span) * 1000
    closed_ms = ticket.closed_ms or submitted_ms
    return ticket.created_ms - _CLOCK_SLACK_MS <= submitted_ms <= closed_ms + _CLOCK_SLACK_MS


def _foreign_spans(pool: Pool, job: ForeignJob) -> list[Span]:
    """By its start and its GPUs, since accounting knows a task of an array by another number."""
    gpu_ids = {gpu_id(placement.node, index) for placement in job.placements for index in placement.gpus}
    return [
        span
        for span in pool.store.readings.spans_starting(job.started_ms or 0)
        if span.subject.startswith(subject_of(RunFact, "sacct/"))
        and _submitted_s(span) == job.submitted_ms // 1000
        and gpu_ids.intersection(span.fact.gpu_ids)
    ]


def _submitted_s(span: Span) -> int:
    return int(span.subject.rpartition("-")[2])


def _held_ms(run: RunInfo, spans: Sequence[Span], now_ms: int) -> int:
    """A cluster's ledger may not have the run yet, or not its end."""
    end_ms = to_ms(run.ended_at) if run.ended_at else now_ms
    periods = [(span.start_ms, span.end_ms or end_ms) for span in spans]
    if not periods and run.started_at:
        periods = [(to_ms(run.started_at), end_ms)]
    return _gpus_of(run) * sum(max(0, last_ms - first_ms) for first_ms, last_ms in periods)


def _gpus_of(run: RunInfo) -> int:
    return sum(len(placement.gpus) for placement in run.placements)


def _ratio(part_ms: int, whole_ms: int) -> float | None:
    return part_ms / whole_ms if whole_ms else None
