"""The simulated cluster's side of the `Cluster` protocol: plain jobs, pins, fences and accounting."""

from dataclasses import replace
from functools import lru_cache

from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX, ForeignJob, Resistance
from gpupool.domain.clusters.history import History
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.priority import Priority
from gpupool.domain.units import MINUTE_MS
from tests.simulation.batch import Batch, partition_of


@lru_cache(maxsize=1024)
def _managed(node, is_managed):
    return replace(node, is_managed=is_managed)


class ClusterDuties:
    def __init__(self):
        self.batch = Batch(self.nodes, self.clock)
        self.batch.is_managed = lambda node: self.stewardship.covers(partition_of(node))
        self.batch.limit_of = lambda team, kind: (
            self.teams[team].limit_of(kind) if team in self.teams else None
        )
        self.stewardship = Stewardship()
        self.teams = {}
        self.pins = []
        self.foreign = {}
        self.dead = set()
        self.on_stop = self.on_evict = lambda name: None
        self._described = {}

    @property
    def cluster(self):
        return _Cluster(self)

    def take_orders(self, orders):
        self.step("before order")
        kinds = {order.node: order.kind for order in orders}
        if kinds != self.batch.orders:
            self.batch.orders, self.actions = kinds, self.actions + 1
            self.batch.look_soon()
        for node in (node for node, kind in kinds.items() if kind == "down"):
            self.kill_all_on(node)
        self.step("after order")

    def sbatch(self, job):
        self.foreign[FOREIGN_PREFIX + self.batch.submit(job).number] = job

    def finish(self, job):
        self.foreign.pop(FOREIGN_PREFIX + job.number, None)
        self.batch.end(job)

    def throw_out(self, job):
        (self.batch.requeue if job.may_requeue else self.finish)(job)

    def nodes_as_seen(self):
        """The same objects while nothing changes, as from the real engine."""
        return [_managed(node, self.batch.is_managed(name)) for name, node in self.nodes.items()]

    def foreign_jobs(self):
        fresh = {job_id: self._describe(job_id, job) for job_id, job in self.foreign.items()}
        known = self._described
        self._described = {key: known[key] if known.get(key) == one else one for key, one in fresh.items()}
        return self._described

    def _describe(self, job_id, job):
        is_managed = self.stewardship.covers(job.partition)
        resistance = Resistance(int(not job.may_requeue)) if is_managed else Resistance.TOTAL
        whose = job_id, job.name, job.unix_user, job.account, str(list(Priority)[job.level])
        described = ForeignJob(
            *whose, job.submitted_ms, job.restarts, resistance, job.nodes, job.gpus, None, None, None
        )
        if job.placements:
            return described._replace(started_ms=job.started_ms, placements=job.placements)
        barred = frozenset(name for name in self.nodes if partition_of(name) != job.partition)
        return described._replace(
            gpu_type=job.gpu_type,
            millicpus=job.millicpus,
            needs_only_room=is_managed and not job.eligible_ms,
            barred=barred,
        )


class _Cluster:
    def __init__(self, engine):
        self._engine, self._batch = engine, engine.batch

    def steward(self, stewardship):
        if stewardship != self._engine.stewardship:
            self._engine.stewardship = stewardship
            self._batch.look_soon()

    def order(self, orders):
        self._engine.take_orders(orders)

    def answers(self, node):
        return node not in self._engine.dead

    def agents_heard_ms(self):
        return {name: self._engine.now_ms for name in self._engine.nodes if self.answers(name)}

    def pin(self, pins):
        engine, batch = self._engine, self._batch
        engine.step("before pin")
        if pins != engine.pins:
            batch.look_soon()
        engine.pins, wanted = pins, {engine.job_of(pin.id): pin.nodes for pin in pins}
        for job in batch.jobs.values():
            job.pinned = job.pinned if job.placements or job.is_test else wanted.get(job, ())
        ready = {node for pin in pins if pin.is_clear for node in pin.nodes}
        ordered = sorted(pins, key=lambda pin: pin.expires_ms)
        batch.fences = {
            node: pin.expires_ms + MINUTE_MS for pin in ordered for node in pin.nodes if node not in ready
        }
        engine.step("after pin")

    def evict(self, jobs):
        engine = self._engine
        for victim in jobs:
            engine.step("before evict")
            job = engine.foreign.get(victim.id)
            if job is not None and job.started_ms == victim.started_ms:
                engine.on_evict(victim.id)
                engine.throw_out(job)
                engine.actions += 1

    def partitions(self):
        names = self._engine.nodes
        return {kind: tuple(one for one in names if partition_of(one) == kind) for kind in ("main", "lab")}

    def inspect(self):
        return []

    def check_names(self, spec):
        pass

    def changes_for(self, charter):
        return []

    def keep_to(self, charter):
        teams = charter.spec.teams if charter else {}
        if teams != self._engine.teams:
            self._engine.teams = teams
            self._batch.look_soon()
        return [], []

    def why_unaccounted(self):
        return None

    def history_begins_ms(self):
        return min((one.start_ms for one in self._batch.allocations.values()), default=None)

    def history(self, start_ms, end_ms, unended):
        self._engine.step("history")
        allocations = self._batch.allocations.values()
        within = (one for one in allocations if one.start_ms <= end_ms and (one.end_ms or end_ms) >= start_ms)
        return History(start_ms, end_ms, tuple(within), (), is_complete=True)

    def take_late_news_ms(self):
        return None
