"""One seed's story on a cluster: it is joined and managed, takes work and faults, comes to rest, and is left.

Replay a seed with `python -m tests.simulation.cluster_scenario SEED`, or a range with `FIRST LAST`.
"""

import sys

from gpupool.domain.node import NodeState
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation import checks, cluster_checks
from tests.simulation.cluster_world import USERS, ClusterWorld
from tests.simulation.scenario import PRIORITIES, TEAMS, Scenario
from tests.simulation.world import ADMIN, make_nodes


class ClusterScenario(Scenario):
    def _make_world(self, nodes, seed):
        world = ClusterWorld([*nodes, *make_nodes(1, 4, prefix="lab")], seed=seed)
        cluster_checks.Watch(world, self.seen)
        return world

    def play(self, steps=100):
        world, dice = self.world, self.random
        while not world.pool.spec.teams:
            self._attempt(self._change_policy)
        world.interrupt = self._maybe_interrupt
        watching = {self._sbatch: 3, self._let_time_pass: 2}
        managing = {
            self._submit: 12,
            self._sbatch: 8,
            self._let_time_pass: 12,
            self._look_away: 2,
            self._change_load: 2,
            self._apply_endpoint: 2,
            self._roll_something: 2,
            self._stop_something: 1,
            self._change_policy: 1.5,
            self._break_something: 3,
            self._lose_the_cluster: 0.5,
            self._manage: 0.5,
            self._leave: 0.15,
        }
        acts = dice.choices(list(watching), list(watching.values()), k=6)
        acts += [self._manage, self._change_policy]
        for act in acts + dice.choices(list(managing), list(managing.values()), k=steps):
            self._attempt(act)
            self._attempt(world.settle)
            if dice.random() < 0.1:
                self._attempt(world.plane.catch_up_books)
                cluster_checks.check_store(world)
        world.interrupt = lambda step: None
        cluster_checks.check_ledger(world)
        self._come_to_rest()
        self._drain()
        self.seen.update(event.kind for event in world.plane.events(0, 1_000_000))
        self.seen["reclaimed"] = sum("quota of" in event.message for event in world.events("evicted"))
        self.seen["step"] = sum(bool(one.launch.holder_id) for one in world.engine.history.values())
        return self.seen

    def _come_to_rest(self):
        """With fixed demand, evictions stop. Those for a job that never starts die away."""
        world = self.world
        for name in world.engine.nodes:
            world.engine.set_node(name, NodeState.READY)
        self._stop(lambda one: one.kind == "endpoint" and "CANNOT_START" in one.spec.env)
        for job in list(world.engine.foreign.values()):
            if job.partition == "lab" and job.work_ms is None:  # It may keep a guarantee out.
                world.engine.finish(job)
        world.manage()
        policy = world.pool.spec.document()
        world.apply({**policy, "eviction": {**policy["eviction"], "mode": "enforce"}})
        world.advance(48 * HOUR_MS)
        if ghosts := [job for job in world.engine.foreign.values() if job.never_starts]:
            later = self._evictions_within(24 * HOUR_MS)
            for ghost in ghosts:
                times = {one.time for one in later if f"by {ghost.name} " in one.message}
                assert len(times) <= 2, f"evictions for {ghost.name}, which never starts, do not die away"
                self.seen["never started"] += any(
                    f"by {ghost.name} " in e.message for e in world.events("evicted")
                )
                world.engine.finish(ghost)
            world.advance(48 * HOUR_MS)
        assert not self._evictions_within(12 * HOUR_MS), "evictions go on with fixed demand"
        cluster_checks.check_guarantees_are_whole(world)
        cluster_checks.check_quotas_are_met(world)
        assert not world.engine.pins, "a pin is left over"
        cluster_checks.check_store(world)

    def _evictions_within(self, duration_ms):
        before = len(self.world.events("evicted"))
        self.world.advance(duration_ms)
        return self.world.events("evicted")[before:]

    def _drain(self):
        """Once the endless work is stopped, all that can finish does. Then the pool leaves no trace."""
        world = self.world
        self._stop(lambda one: "WORK_MS" not in one.spec.env)
        for job in [job for job in world.engine.foreign.values() if job.work_ms is None]:
            world.engine.finish(job)
        world.advance(48 * HOUR_MS)
        for workload in world.plane.workloads():
            assert workload.id not in world.pool.workloads or workload.reason_code == "never_fits", workload
        assert self.acknowledged <= {workload.id for workload in world.plane.workloads(ended=1_000_000)}
        self._stop(lambda one: True)
        world.plane.leave_cluster(ADMIN, dry_run=False)
        world.advance(MINUTE_MS)
        cluster_checks.check_nothing_is_left(world)
        checks.check_endings(world)
        cluster_checks.check_ledger(world)

    def _stop(self, is_meant):
        for workload in [one for one in self.world.pool.workloads.values() if is_meant(one)]:
            self.world.plane.stop(ADMIN, workload.id)

    def _recover(self):
        world = self.world
        self.seen["crash"] += 1
        world.engine.watched_until_ms = None
        world.pass_unwatched(self.random.choice((0, 2_000, 10 * MINUTE_MS)))
        world.engine.watching_since_ms = world.now_ms
        world.restart()
        self._attempt(world.settle)

    def _maybe_interrupt(self, step):
        """The cluster also goes on between any two of the loop's calls."""
        if self.random.random() < 0.05:
            self.world.pass_unwatched(self.random.choice((300, 1500)))
        if self.random.random() < 0.5:
            super()._maybe_interrupt(step)

    def _look_away(self):
        """Jobs start and end between two looks."""
        self.world.pass_unwatched(self.random.choice((5_000, 2 * MINUTE_MS)))
        self._attempt(self._change_policy if self.random.random() < 0.3 else self.world.settle)

    def _lose_the_cluster(self):
        world = self.world
        self.seen["outage"] += 1
        world.is_unreachable = True
        try:
            world.settle()
            assert world.pool.engine_problem
            self._attempt(self._submit)
            world.pass_unwatched(self.random.choice((3_000, 20 * MINUTE_MS)))
        finally:
            world.is_unreachable = False
            world.engine.watching_since_ms = world.now_ms

    def _manage(self):
        self.world.manage(*self.random.choice(((), ("main",), ("main",))))

    def _leave(self):
        self._stop(lambda one: True)
        self.world.advance(11 * MINUTE_MS)
        self.world.plane.leave_cluster(ADMIN, dry_run=False)
        self.seen["left"] += 1
        self._let_time_pass()
        self._manage()

    def _work(self):
        """Most of what is drawn for one machine would be refused by a guarantee."""
        work = super()._work()
        return {**work, "gpus": 1, "cpus": None} if work["guarantee"] else work

    def _sbatch(self):
        dice = self.random
        self.serial += 1
        self.world.sbatch(
            f"plain{self.serial}",
            gpus=dice.choice((1, 1, 2, 2, 4)),
            priority=dice.choice(PRIORITIES),
            account=dice.choice((*TEAMS, "other")),
            nodes=dice.choice((1, 1, 1, 2, 3)),
            partition=dice.choice(("main",) * 5 + ("lab",)),
            gpu_type=dice.choice((None, None, "h100")),
            millicpus=dice.choice((None, None, 1000)),
            work_ms=dice.choice((None, None, 400, 30_000, HOUR_MS)),
            may_requeue=dice.random() < 0.75,
            never_starts=dice.random() < 0.06,
        )

    def _policy(self):
        dice, policy = self.random, super()._policy()
        policy["eviction"]["mode"] = dice.choice(("enforce",) * 6 + ("observe",))
        for team in policy["teams"].values():
            team["max_priority"] = dice.choice(("serving",) * 4 + ("normal",))
        for guarantee in policy["guarantees"].values():
            guarantee["run_as"] = dice.choice(("svc", "svc", "svc", "svc2"))
        return {**policy, "users": USERS}

    def _break_something(self):
        if self.random.random() < 0.15 and (plain := list(self.world.engine.foreign.values())):
            self.world.engine.finish(self.random.choice(plain))
        else:
            super()._break_something()


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[-1]) + 1):
        print(f"seed {seed}", flush=True)
        ClusterScenario(seed).play()
