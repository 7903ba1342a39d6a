"""Others' pods in the ledger, which has their GPUs by count and never has a node hold more than it can.

Kubernetes does not overbook a node, but its times are coarse, and a gang is on record for all its nodes
at once, while its pods come and go one by one.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.work import runs
from gpupool.domain.clusters.foreign_job import POD_PREFIX, ForeignJob
from gpupool.domain.report import RunReport
from gpupool.domain.run import Run
from gpupool.domain.units import SECOND_MS
from gpupool.ledger.record.facts import RunFact, subject_of
from gpupool.ledger.record.gpu_ids import node_of, placeholder
from gpupool.ledger.record.pod_shares import Share, changed_shares
from gpupool.policy.state import PoolState


class PodHours:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._shares: dict[str, dict[str, Share]] = {}
        """By node and pod, as the ledger has them."""
        self._settled_ms: dict[str, int] = {}
        """By node: when its pods last lost or gained room. What is before that stays as it is."""
        self._freed = defaultdict[str, Counter[int]](Counter)
        """By node and moment: the GPUs that this cycle's news frees, or takes."""
        self._first_starts_ms: dict[str, int] = {}
        self._loaded: PoolState | None = None
        self._watching_since_ms: int | None = None

    def preview(self, reports: Mapping[str, RunReport]) -> Mapping[str, RunReport]:
        """Before the pool takes them in. Returns them with no start in a node's settled past."""
        pool, amended = self._pool, dict(reports)
        if self._loaded is not pool.state:
            self._load()
        self._freed.clear()
        self._first_starts_ms.clear()
        for run in runs.with_news(pool, reports):
            if run.started_ms is None and run.id in reports:
                settled_ms = max(self._settled_ms.get(place.node, 0) for place in run.placements)
                amended[run.id] = _not_before(reports[run.id], settled_ms)
            self._note_news(run, amended.get(run.id))
        return amended

    def record(self, watching_since_ms: int, last_look_ms: int | None) -> None:
        """After a time in which nobody looked, a pod that has gone counts only until the last look."""
        pool = self._pool
        was_blind, self._watching_since_ms = watching_since_ms != self._watching_since_ms, watching_since_ms
        since_ms = last_look_ms if was_blind and last_look_ms else pool.now_ms
        self._take_departures(since_ms)
        short, changed = self._take_arrivals(since_ms), self._freed.keys() & self._shares.keys()
        for node in changed:
            self._settled_ms[node] = max(self._settled_ms.get(node, 0), *self._freed[node])
        self._shares = {node: shares for node, shares in self._shares.items() if shares}
        for node, room in _left_by_runs(pool, short | (changed & self._shares.keys())).items():
            self._share_out(node, room, since_ms)

    def _load(self) -> None:
        """As far back as a start that is yet to be reported can lie."""
        pool, prefix = self._pool, subject_of(RunFact, "")
        self._loaded, self._watching_since_ms, self._shares = pool.state, None, {}
        awaited_ms = [run.decided_ms for run in pool.runs.values() if run.started_ms is None]
        spans = pool.store.spans(min([pool.now_ms, *awaited_ms]), pool.now_ms + 1)
        ends_ms: dict[str, int] = {}
        for subject, start_ms, end_ms, fact in sorted(spans, key=lambda one: (one.start_ms, one.subject)):
            nodes = set(map(node_of, fact.gpu_ids)) if isinstance(fact, RunFact) else ()
            for node in nodes:
                ends_ms[node] = max(ends_ms.get(node, 0), end_ms or 0)
                if subject.startswith(prefix + POD_PREFIX):
                    shares = self._shares.setdefault(node, {})
                    if end_ms is None:
                        shares[subject.removeprefix(prefix)] = Share(len(fact.gpu_ids), start_ms)
        self._settled_ms = {node: ends_ms[node] for node in self._shares}

    def _note_news(self, run: Run, report: RunReport | None) -> None:
        """A run that has vanished is on record until now, and one that never started is not at all."""
        pool, started_ms = self._pool, run.started_ms
        if started_ms is None and report and (started_ms := runs.start_in(pool, run, report)):
            for place in run.placements:
                self._freed[place.node][started_ms] -= len(place.gpus)
                first_ms = self._first_starts_ms.get(place.node, started_ms)
                self._first_starts_ms[place.node] = min(first_ms, started_ms)
        if started_ms and (report is None or report.ended):
            ended_ms = runs.end_in(pool, report, started_ms) if report else pool.now_ms
            for place in run.placements:
                self._freed[place.node][ended_ms] += len(place.gpus)

    def _take_departures(self, since_ms: int) -> None:
        """A run that has just started on a pod's node may have waited for it."""
        pool = self._pool
        for node, shares in self._shares.items():
            for job_id in [one for one in shares if one not in pool.foreign]:
                share, gone_ms = shares.pop(job_id), min(since_ms, self._first_starts_ms.get(node, since_ms))
                self._freed[node][gone_ms] += share.gpus
                pool.record_end(job_id, RunFact, max(gone_ms, share.since_ms))

    def _take_arrivals(self, since_ms: int) -> set[str]:
        """Returns the nodes of the pods that are not billed in full."""
        pool = self._pool
        short = [job for job, _, _ in pool.foreign.values() if self._billed_gpus(job) < job.gpus]
        for job in sorted(short, key=lambda one: (one.started_ms or 0, one.id)):
            # Its time is cut to the second, and in the rest of that the GPUs may have been another's.
            bound_ms = min(max((job.started_ms or 0) + SECOND_MS, since_ms), pool.now_ms)
            self._shares.setdefault(job.placements[0].node, {}).setdefault(job.id, Share(0, bound_ms))
        return {job.placements[0].node for job in short}

    def _billed_gpus(self, job: ForeignJob) -> int:
        share = self._shares.get(job.placements[0].node, {}).get(job.id)
        return share.gpus if share else 0

    def _share_out(self, node: str, room: int, since_ms: int) -> None:
        pool, shares = self._pool, self._shares[node]
        held = {job_id: pool.foreign[job_id].job.gpus for job_id in shares}
        freed = {since_ms: 0, **self._freed.get(node, {})}
        for job_id, share in changed_shares(shares, held, room, freed):
            shares[job_id] = share
            job, owner, priority = pool.foreign[job_id]
            if share.gpus:
                gpus = (placeholder(node),) * share.gpus, pool.nodes[node].gpu_type
                fact = RunFact(*gpus, job.name, *owner, priority=priority, submitted_ms=job.submitted_ms)
                pool.record(job_id, fact, share.since_ms)
            else:
                pool.record_end(job_id, RunFact, share.since_ms)


def _left_by_runs(pool: Pool, nodes: Collection[str]) -> dict[str, int]:
    room = {node: len(pool.nodes[node].gpu_ids) for node in sorted(nodes)}
    for run in pool.runs.values() if room else ():
        for place in run.placements:
            if place.node in room and run.started_ms is not None:
                room[place.node] -= len(place.gpus)
    return room


def _not_before(report: RunReport, earliest_ms: int) -> RunReport:
    tasks = tuple(
        replace(task, started_ms=earliest_ms) if task.started_ms and task.started_ms < earliest_ms else task
        for task in report.tasks
    )
    return report if tasks == report.tasks else replace(report, tasks=tasks)
