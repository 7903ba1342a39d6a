"""A story on a cluster: it is joined and managed, takes work and faults, comes to rest, and is left."""

from gpupool.domain.node import NodeState
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation import checks, cluster_checks, policies
from tests.simulation.cluster_world import USERS, ClusterWorld
from tests.simulation.policies import TEAMS
from tests.simulation.scenario import PRIORITIES, Scenario
from tests.simulation.story import Story
from tests.simulation.world import ADMIN, make_nodes


class OnACluster(Story):
    """It has a clock of its own, and goes on between any two of the loop's calls."""

    def _stay_down(self, downtime_ms):
        world = self.world
        world.engine.watched_until_ms = None
        world.pass_unwatched(downtime_ms)
        world.engine.watching_since_ms = world.clock()

    def _jump_the_clock(self):
        self._set_clock(self.random.choice((-2 * MINUTE_MS, -1_500, 0, 1_500, 2 * MINUTE_MS)))

    def _put_clock_right(self):
        self._set_clock(0)
        super()._put_clock_right()

    def _maybe_interrupt(self, step):
        if self.random.random() < 0.05:
            self.world.pass_unwatched(self.random.choice((300, 1500)))
        if self.random.random() < 0.5:
            super()._maybe_interrupt(step)

    def _check_now(self):
        self.world.plane.catch_up_books()
        cluster_checks.check_store(self.world)


class ClusterScenario(OnACluster, Scenario):
    def _make_world(self, seed, began_ms):
        nodes = [*self._make_nodes(), *make_nodes(1, 4, prefix="lab", virtual=self.is_virtual)]
        world = ClusterWorld(nodes, seed=seed, began_ms=began_ms)
        cluster_checks.Watch(world, self.seen)
        return world

    def play(self):
        dice = self.random
        acts = self._acts() | {
            self._sbatch: 8,
            self._look_away: 2,
            self._lose_the_cluster: 0.5,
            self._manage: 0.5,
            self._leave: 0.25,
        }
        watching = dice.choices((self._sbatch, self._let_time_pass), (3, 2), k=6)
        self._play_acts(
            acts, dice.choice((15, 20, 25, 30, 80)), [*watching, self._manage, self._change_policy]
        )
        self._come_to_rest()
        self._check_restart_disturbs_nothing()
        self._drain()
        self.seen["step"] = sum(bool(one.launch.holder_id) for one in self.world.engine.history.values())
        return self._conclude()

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
        self._enforce()
        self._wait_out(48 * HOUR_MS)
        if ghosts := [job for job in world.engine.foreign.values() if job.never_starts]:
            later = self._evictions_within(24 * HOUR_MS)
            for ghost in ghosts:
                times = {one.at_ms for one in later if f"by {ghost.name} " in one.message}
                assert len(times) <= 2, f"evictions for {ghost.name}, which never starts, do not die away"
                self.seen["never started"] += any(
                    f"by {ghost.name} " in e.message for e in world.events("evicted")
                )
                world.engine.finish(ghost)
            self._wait_out(48 * HOUR_MS)
        assert not self._evictions_within(12 * HOUR_MS), "evictions go on with fixed demand"
        cluster_checks.check_guarantees_are_whole(world)
        cluster_checks.check_quotas_are_met(world)
        checks.check_endpoints_serve(world)
        assert not world.engine.pins, "a pin is left over"
        cluster_checks.check_store(world)

    def _drain(self):
        """Once the endless work is stopped, all that can finish does. Then the pool leaves no trace."""
        world = self.world
        self._stop(lambda one: "WORK_MS" not in one.spec.env)
        for job in [job for job in world.engine.foreign.values() if job.work_ms is None]:
            world.engine.finish(job)
        self._wait_out(48 * HOUR_MS)
        self._check_all_has_ended()
        world.plane.leave_cluster(ADMIN, dry_run=False)
        world.advance(MINUTE_MS)
        cluster_checks.check_nothing_is_left(world)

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
            world.engine.watching_since_ms = world.clock()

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
            never_starts=dice.random() < 0.1,
        )

    def _policy(self):
        def guarantees(dice):
            drawn = policies.guarantees(dice)
            return {
                name: one | {"run_as": dice.choice(("svc", "svc", "svc2"))} for name, one in drawn.items()
            }

        return policies.draw(self.random, self._drawn, guarantees=guarantees, users=lambda dice: USERS)

    def _break_something(self):
        if self.random.random() < 0.15 and (plain := list(self.world.engine.foreign.values())):
            self.world.engine.finish(self.random.choice(plain))
        else:
            super()._break_something()
