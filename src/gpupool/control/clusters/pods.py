"""On Kubernetes: the GPU pods that others make, and what the pool orders beyond its own pods."""

from collections.abc import Mapping
from dataclasses import replace

from gpupool.control.clusters import claims, foreign
from gpupool.control.clusters.foreigner import Foreigner
from gpupool.control.pool import Pool
from gpupool.control.repair import appearance
from gpupool.domain.clusters.foreign_job import POD_PREFIX, ForeignJob
from gpupool.domain.health.repair import Step
from gpupool.domain.priority import Priority
from gpupool.domain.report import RunReport
from gpupool.domain.units import SECOND_MS
from gpupool.engines.protocol import Arrangement
from gpupool.ledger.record.attribution import attribute_pod
from gpupool.ledger.record.facts import RunFact, subject_of
from gpupool.ledger.record.gpu_ids import placeholder
from gpupool.policy.demand import BLOCK, Holding, Phase
from gpupool.policy.state import PoolState


class ForeignPods:
    """They are not saved, since Kubernetes remembers them. The ledger has their GPUs by count."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._on_record: dict[str, int] = {}
        """Since when the ledger has each."""
        self._displaced_ms: dict[str, int] = {}
        """Of those that have just gone: when a run started on their node."""
        self._loaded: PoolState | None = None
        self._watching_since_ms = 0

    def take_departures(self, jobs: Mapping[str, ForeignJob], reports: Mapping[str, RunReport]) -> None:
        """Before the reports are taken. A run that they show to have started may have waited for a pod."""
        pool = self._pool
        gone = {one: pool.foreign[one].job.placements[0].node for one in pool.foreign.keys() - jobs.keys()}
        for job_id in gone:
            foreign.forget(pool, job_id)
        starts_ms = _first_starts_ms(pool, reports) if gone else {}
        self._displaced_ms = {job_id: starts_ms[node] for job_id, node in gone.items() if node in starts_ms}

    def take_arrivals(self, jobs: Mapping[str, ForeignJob]) -> None:
        pool = self._pool
        for job in jobs.values():
            if job.placements[0].node in pool.nodes and self._wants_seat(job):
                self._seat(job)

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
        for job_id in sorted(pool.foreign.keys() - self._on_record.keys()):
            job, owner, priority = pool.foreign[job_id]
            node = pool.nodes[job.placements[0].node]
            held = (placeholder(node.name),) * min(job.gpus, len(node.gpu_ids)), node.gpu_type
            fact = RunFact(*held, job.name, *owner, priority=priority, submitted_ms=job.submitted_ms)
            # Its time is cut to the second, and in the rest of that the GPUs may have been another's.
            self._on_record[job_id] = min(max((job.started_ms or 0) + SECOND_MS, since_ms), pool.now_ms)
            pool.record(job_id, fact, self._on_record[job_id])

    def _wants_seat(self, job: ForeignJob) -> bool:
        """Again, if it has taken GPUs that the policy had just given to a run, and that has let go."""
        state = self._pool.state
        if job.id not in self._pool.foreign:
            return True
        (place,) = state.holdings[job.id].placements
        return len(place.gpus) < job.gpus and bool(state.nodes[place.node].now.mask)

    def _seat(self, job: ForeignJob) -> None:
        pool, (place,) = self._pool, job.placements
        earlier = pool.state.holdings.get(job.id)
        claims.drop(pool, job.id)
        space = pool.state.nodes[place.node]
        vacant = [index for index in space.whole.gpus if space.now.mask >> index & 1]
        vacant.sort(key=lambda index: not space.later.mask >> index & 1)
        job = job._replace(placements=(replace(place, gpus=tuple(sorted(vacant[: job.gpus]))),))
        owner = attribute_pod(pool.spec, job.account, job.project, job.unix_user)
        foreigner = pool.foreign[job.id] = Foreigner(job, owner, Priority.NORMAL)
        since_ms = min(job.started_ms or pool.now_ms, pool.now_ms)
        demand = foreign.demand_of(foreigner)
        claims.seat(pool, Holding(demand, space.gpu_type, job.placements, Phase.RUNNING, since_ms))
        if earlier and earlier.deadline_ms is not None:
            pool.state.begin_stop(job.id, earlier.deadline_ms)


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


def arrangement(pool: Pool) -> Arrangement:
    """A node is tainted from the moment that a block claims it, so that nothing takes its victims' place."""
    state, guarantees = pool.state, {}
    held = {block.node: name for name, blocks in state.blocks.items() for block in blocks.values()}
    if not pool.is_winding_down:
        claimed = (state.holdings[one] for one in state.claims)
        guarantees = {
            one.placements[0].node: one.demand.ask.guarantee or ""
            for one in claimed
            if one.demand.ask.priority == BLOCK
        } | held
    cleared = {
        name for name, one in pool.repairs.items() if one.step is Step.DRAIN and one.urgency != "when-idle"
    }
    cleared |= held.keys() if state.rules.evicts else set()
    victims = {
        job.id
        for job, _, _ in pool.foreign.values()
        if job.placements[0].node in cleared or state.holdings[job.id].phase is not Phase.RUNNING
    }
    cordons = {one.node: one.reason for one in appearance.orders(pool) if one.kind != "keep"}
    return Arrangement(guarantees, cordons, frozenset(victims))
