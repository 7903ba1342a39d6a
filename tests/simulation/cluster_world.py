"""The real control plane, store and bookkeeper, over a simulated cluster."""

from gpupool.control import policy_change
from gpupool.control.clusters.bookkeeper import Bookkeeper
from gpupool.control.loop import ControlLoop
from gpupool.control.plane import ControlPlane
from gpupool.domain.errors import Unavailable
from gpupool.domain.priority import Priority
from gpupool.domain.specs.pool import PoolSpec
from tests.simulation.batch import Job
from tests.simulation.cluster import SimulatedCluster
from tests.simulation.world import ADMIN, BEGINNING_MS, World

USERS = {ADMIN.user: {"unix_user": "ann"}}


class ClusterWorld(World):
    engine_kind = SimulatedCluster

    def __init__(self, nodes, policy=None, seed=0, began_ms=BEGINNING_MS):
        """With a policy, the pool manages the partition `main`, and evicts."""
        self.on_decided = lambda: None
        self.is_unreachable = False
        self._skews_ms = [0]
        super().__init__(nodes, None, seed, began_ms)
        self.engine.batch.dice.seed(seed)
        if policy is not None:
            self.manage("main")
            self.apply({"kind": "pool", "users": USERS, "eviction": {"mode": "enforce"}, **policy})

    def _step(self, name):
        if self.is_unreachable and "commit" not in name and name != "publish":
            raise Unavailable("the cluster does not answer")
        super()._step(name)

    def set_clock(self, skew_ms):
        super().set_clock(skew_ms)
        self._skews_ms.append(skew_ms)

    def doubt_ms(self, *moments_ms):
        spread_ms = max(self._skews_ms) - min(self._skews_ms)
        return -(-spread_ms // 1000) * 1000  # Steps are recorded in whole seconds.

    def _engine_clock(self):
        return self.now_ms

    def restart(self):
        pool = self.pool = self.new_pool()
        if not pool.is_on_cluster:
            with pool.changing():
                policy_change.put_in_force(pool, PoolSpec(engine="slurm"), ADMIN.user)
        self.books = Bookkeeper(pool, self.engine.cluster, lambda: None)
        for chore in (self.books.accounts, self.books.history):
            chore.ask = lambda timeout_s=0, work=chore._work: work()
        self.loop = ControlLoop(
            pool, self.engine, self.gateway, lambda: self.on_decided(), self.new_repairs()
        )
        self.plane = ControlPlane(pool, self.engine, self.gateway, self.wake, self.books)
        self.due_ms = self.now_ms

    def settle(self):
        for _ in range(50):
            self.engine.catch_up()
            before = self.engine.actions, self.now_ms
            self.cycle()
            is_due = self.due_ms is not None and self.due_ms <= self.now_ms
            if before == (self.engine.actions, self.now_ms) and not is_due:
                return
        raise AssertionError("the loop does not come to rest")

    def advance(self, duration_ms):
        began_ms = self.now_ms
        super().advance(duration_ms)
        self.now_ms = max(self.now_ms, self.engine.now_ms, began_ms + duration_ms)
        self.engine.catch_up()

    def apply(self, document, caller=ADMIN, **options):
        applied = super().apply(document, caller, **options)
        self.books.accounts.ask()
        return applied

    def manage(self, *partitions):
        self.plane.manage_cluster(ADMIN, partitions, dry_run=False)

    def sbatch(self, name, gpus=1, priority="normal", account="other", nodes=1, partition="main", **job):
        job = Job(name, "bob", account, Priority(priority).level, nodes, gpus, partition=partition, **job)
        self.engine.sbatch(job)
        return job
