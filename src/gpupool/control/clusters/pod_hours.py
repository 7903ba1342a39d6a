"""Others' pods in the ledger, which has their GPUs by count and never has a node hold more than it can.

Kubernetes does not overbook a node, but its times are coarse, and a gang is on record for all its nodes
at once, while its pods come and go one by one.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.domain.clusters.foreign_job import POD_PREFIX, ForeignJob
from gpupool.domain.report import RunReport
from gpupool.domain.units import SECOND_MS
from gpupool.ledger.record.facts import RunFact, subject_of
from gpupool.ledger.record.gpu_ids import placeholder
from gpupool.policy.state import PoolState


class PodHours:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._on_record: dict[str, int] = {}
        """Since when the ledger has each."""
        self._left_ms: dict[str, int] = {}
        """By node: no pod that has gone from there is on record for longer."""
        self._displaced_ms: dict[str, int] = {}
        """Of those that have just gone: when a run started on their node."""
        self._freed: Mapping[str, list[tuple[int, int]]] = {}
        """By node: the end and the GPUs of each run that has just ended."""
        self._loaded: PoolState | None = None
        self._watching_since_ms = 0

    def preview(
        self, jobs: Mapping[str, ForeignJob], reports: Mapping[str, RunReport]
    ) -> Mapping[str, RunReport]:
        """Before the pool takes in either. Returns the reports, with no start before a pod's known end."""
        pool, settled = self._pool, dict(reports)
        if self._loaded is not pool.state:
            self._left_ms = dict.fromkeys(pool.nodes, pool.observed_ms or 0)
        for run in pool.runs.values():
            if run.started_ms is None and run.id in reports:
                left_ms = max(self._left_ms.get(place.node, 0) for place in run.placements)
                settled[run.id] = _not_before(reports[run.id], left_ms)
        gone = {one: pool.foreign[one].job.placements[0].node for one in pool.foreign.keys() - jobs.keys()}
        starts_ms = _first_starts_ms(pool, settled) if gone else {}
        self._displaced_ms = {job_id: starts_ms[node] for job_id, node in gone.items() if node in starts_ms}
        self._left_ms |= dict.fromkeys(gone.values(), pool.now_ms)
        self._freed = _ends(pool, settled) if jobs else {}
        return settled

    def record(self, watching_since_ms: int, last_look_ms: int | None) -> None:
        """After a time in which nobody looked, a pod that has gone counts only until the last look."""
        pool = self._pool
        was_blind = self._loaded is not pool.state or watching_since_ms != self._watching_since_ms
        if self._loaded is not pool.state:
            prefix = subject_of(RunFact, "")
            spans = (one for one in pool.store.open_spans() if one.subject.startswith(prefix + POD_PREFIX))
            self._on_record = {one.subject.removeprefix(prefix): one.start_ms for one in spans}
        self._loaded, self._watching_since_ms = pool.state, watching_since_ms
        since_ms = last_look_ms if was_blind and last_look_ms else pool.now_ms
        for job_id in sorted(self._on_record.keys() - pool.foreign.keys()):
            gone_ms = min(since_ms, self._displaced_ms.get(job_id, since_ms))
            pool.record_end(job_id, RunFact, max(gone_ms, self._on_record.pop(job_id)))
        if newcomers := sorted(pool.foreign.keys() - self._on_record.keys()):
            self._record_arrivals(newcomers, since_ms)

    def _record_arrivals(self, job_ids: list[str], since_ms: int) -> None:
        pool, taken = self._pool, self._gpus_on_record()
        for job_id in job_ids:
            job, owner, priority = pool.foreign[job_id]
            node = pool.nodes[job.placements[0].node]
            gpus = min(job.gpus, len(node.gpu_ids))
            if (spare := len(node.gpu_ids) - taken[node.name] - gpus) < 0:
                continue
            taken[node.name] += gpus
            # Its time is cut to the second, and in the rest of that the GPUs may have been another's.
            bound_ms = (job.started_ms or 0) + SECOND_MS
            room_ms = _room_since_ms(spare, self._freed.get(node.name, []))
            self._on_record[job_id] = min(max(bound_ms, room_ms, since_ms), pool.now_ms)
            held = (placeholder(node.name),) * gpus, node.gpu_type
            fact = RunFact(*held, job.name, *owner, priority=priority, submitted_ms=job.submitted_ms)
            pool.record(job_id, fact, self._on_record[job_id])

    def _gpus_on_record(self) -> Counter[str]:
        pool, taken = self._pool, Counter[str]()
        for run in pool.runs.values():
            for place in run.placements if run.started_ms is not None else ():
                taken[place.node] += len(place.gpus)
        for job in (pool.foreign[one].job for one in self._on_record):
            taken[job.placements[0].node] += job.gpus
        return taken


def _room_since_ms(spare_gpus: int, freed: list[tuple[int, int]]) -> int:
    for ended_ms, gpus in sorted(freed, reverse=True):
        if (spare_gpus := spare_gpus - gpus) < 0:
            return ended_ms
    return 0


def _not_before(report: RunReport, earliest_ms: int) -> RunReport:
    tasks = tuple(
        replace(task, started_ms=earliest_ms) if task.started_ms and task.started_ms < earliest_ms else task
        for task in report.tasks
    )
    return report if tasks == report.tasks else replace(report, tasks=tasks)


def _first_starts_ms(pool: Pool, reports: Mapping[str, RunReport]) -> dict[str, int]:
    """By node, of the runs whose start is news."""
    starts_ms = (
        (max(task.started_ms, run.decided_ms), place.node)
        for run in pool.runs.values()
        if run.started_ms is None and run.id in reports
        for task in reports[run.id].tasks
        if task.started_ms is not None
        for place in run.placements
    )
    return {node: at_ms for at_ms, node in sorted(starts_ms, reverse=True)}


def _ends(pool: Pool, reports: Mapping[str, RunReport]) -> dict[str, list[tuple[int, int]]]:
    """A run that has vanished is on record until now, and one that never started is not at all."""
    ends = defaultdict[str, list[tuple[int, int]]](list)
    for run in pool.runs.values():
        report = reports.get(run.id)
        tasks = report.tasks if report else ()
        if (report is None or report.ended) and (run.started_ms or any(one.started_ms for one in tasks)):
            ended_ms = max((one.ended_ms or 0 for one in tasks), default=pool.now_ms)
            for place in run.placements:
                ends[place.node].append((ended_ms, len(place.gpus)))
    return ends
