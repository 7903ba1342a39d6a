"""A story on one machine: random work and faults, then fixed demand, then an end to everything."""

from functools import partial

from gpupool.domain.node import NodeState
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from gpupool.domain.wire.traffic import low_load_id
from tests.simulation import checks, policies
from tests.simulation.policies import TEAMS
from tests.simulation.story import Story
from tests.simulation.world import ADMIN, World, make_nodes

PRIORITIES = ("low", "low", "normal", "normal", "high", "serving")


class Scenario(Story):
    lengths = (20, 25, 30, 35, 90)

    def __init__(self, seed):
        super().__init__(seed)
        self.acknowledged = set()
        self._jobs = {team: [] for team in TEAMS}
        self._drawn = None
        while not self.world.pool.spec.teams:
            self._attempt(self._change_policy)

    def _make_nodes(self):
        dice, virtual = self.random, self.is_virtual
        nodes = make_nodes(dice.randint(1, 5), dice.choice((4, 8)), per_switch=2, virtual=virtual)
        return nodes + make_nodes(dice.choice((0, 0, 2)), 4, "a100", "m", virtual=virtual)

    def _make_world(self, seed, began_ms):
        world = World(self._make_nodes(), seed=seed, began_ms=began_ms)
        world.on_cycle = partial(checks.checked_cycle, world)
        return world

    def play(self):
        self._play_acts(self._acts(), self.random.choice(self.lengths))
        self._come_to_rest()
        self._check_restart_disturbs_nothing()
        self._drain()
        return self._conclude()

    def _acts(self):
        return {
            self._submit: 12,
            self._let_time_pass: 10,
            self._change_load: 4,
            self._apply_endpoint: 3,
            self._roll_something: 2,
            self._stop_something: 1,
            self._change_policy: 1.5,
            self._break_something: 2,
        }

    def _check_now(self):
        checks.check_state(self.world)

    def _come_to_rest(self):
        """With fixed demand, evictions stop."""
        world = self.world
        checks.check_state(world)
        for name in world.engine.nodes:
            world.engine.set_node(name, NodeState.READY)
        self._enforce()
        self._stop_what_cannot_start()
        self._crowd()
        self._wait_out(200 * HOUR_MS)
        assert not self._evictions_within(50 * HOUR_MS), "evictions go on with fixed demand"
        checks.check_at_rest(world)
        checks.check_endpoints_serve(world)
        checks.check_state(world)

    def _crowd(self):
        """Sometimes one team takes all that is left, and then the others come for their quotas."""
        if self.random.random() < 0.25:
            first, *others = self.random.sample(TEAMS, len(TEAMS))
            self._attempt(partial(self.world.job, "flood", project=first, gpus=2, array="0-15"))
            for team in others:
                self._attempt(partial(self.world.job, f"late-{team}", project=team, gpus=2))

    def _enforce(self):
        if self.world.pool.spec.eviction.mode != "enforce":
            policy = self.world.pool.spec.document()
            self.world.apply({**policy, "eviction": {**policy["eviction"], "mode": "enforce"}})

    def _evictions_within(self, duration_ms):
        (last,) = self.world.store.events(None, 1)
        self._wait_out(duration_ms)
        return self.world.store.events(last.id, 1_000_000, kinds=["evicted"])

    def _stop_what_cannot_start(self):
        """Such an endpoint tries for ever, which is too slow to play for days. It must evict no more."""
        world = self.world
        for endpoint in [world.pool.workloads[one] for one in world.pool.endpoint_ids]:
            if "CANNOT_START" in endpoint.spec.env:
                tried = len(world.engine.history)
                world.advance(HOUR_MS)
                launches = [one.launch for one in list(world.engine.history.values())[tried:]]
                is_undone = "CANNOT_START" not in world.pool.workloads[endpoint.id].spec.env
                if not is_undone and any(one.workload_id == endpoint.id for one in launches):
                    self.seen["could not start"] += 1
                    later = self._evictions_within(HOUR_MS)
                    assert not [one for one in later if f"by {endpoint.name} " in one.message]
                world.plane.stop(ADMIN, endpoint.id)

    def _drain(self):
        """Once the endless work is stopped, all that can finish does."""
        world = self.world
        self._stop(lambda one: "WORK_MS" not in one.spec.env)
        self._wait_out(200 * HOUR_MS)
        self._check_all_has_ended()
        assert not world.engine.processes

    def _check_all_has_ended(self):
        """But for what can never fit. Without that, what waited for it ends too."""
        world = self.world
        for _ in range(20):
            if not (unfit := {one.id for one in world.plane.workloads() if one.reason_code == "never_fits"}):
                break
            self._stop(lambda one, unfit=unfit: one.id in unfit)
            self._wait_out(200 * HOUR_MS)
        assert not world.pool.workloads, f"stuck: {world.plane.workloads()}"
        ended = world.store.ended_workloads(1_000_000, None)
        assert self.acknowledged <= {one.id for one in ended}, "an acknowledged job is lost"
        names = [one.name for one in ended if one.kind == "job"]
        assert len(names) == len(set(names)), "a job that was applied again is there twice"

    def _stop(self, is_meant):
        for workload in [one for one in self.world.pool.workloads.values() if is_meant(one)]:
            self.world.plane.stop(ADMIN, workload.id)

    def _stay_down(self, downtime_ms):
        """With nothing running, the launcher may be gone too."""
        world, engine = self.world, self.world.engine
        if downtime_ms and not engine.live and self.line.is_idle and self.random.random() < 0.5:
            if engine.watching_since_ms <= world.new_pool().observed_ms:
                engine.watched_until_ms = world.clock()
            engine.watching_since_ms = world.clock() + downtime_ms
            self.accountant.blind_ms += downtime_ms
        world.pass_unwatched(downtime_ms)

    def _let_time_pass(self):
        self.world.advance(self.random.choice((1, 500, 5_000, MINUTE_MS, 20 * MINUTE_MS)))

    def _work(self):
        dice = self.random
        team = dice.choice(TEAMS)
        guarantees = [name for name, one in self.world.pool.spec.guarantees.items() if one.project == team]
        return {
            "project": team,
            "priority": dice.choice(PRIORITIES),
            "gpus": dice.choice((0, 1, 1, 1, 2, 2, 3, 4, 8, "h100:2", "a100:4")),
            "cpus": dice.choice((None,) * 8 + (2, 20)),
            "guarantee": dice.choice([None, *guarantees]),
            "grace": dice.choice(("0s", "10s", "5m")),
        }

    def _files(self, is_for_job):
        return {}

    def _submit(self):
        dice, work = self.random, self._work()
        self.serial += 1
        name, earlier = f"job{self.serial}", self._jobs[work["project"]]
        if dice.random() < 0.12:
            work |= {"array": f"0-{dice.randint(1, 3)}", "max_parallel": dice.choice((None, 1, 2))}
            self.seen["array"] += 1
        if earlier and dice.random() < 0.2:
            work[dice.choice(("after", "after", "after_any"))] = dice.choice(earlier[-3:])
        submit = partial(
            self.world.job,
            name,
            work_s=dice.choice((None, None, 1, 30, 600, 7200)),
            save_s=dice.choice((None, 1, 8, 60)),
            exit_code=dice.choice((0, 0, 0, 3)),
            starts=dice.random() < 0.95,
            env=dice.choice(({}, {"IDLE": 1}, {"QUIET": 1})),
            progress_timeout=dice.choice((None, "10s", "10s")),
            nodes=dice.choice((1, 1, 1, 2, 3)),
            retries=dice.choice((0, 2)),
            time_limit=dice.choice((None, None, "5m", "3h")),
            on_eviction=dice.choice(("requeue",) * 5 + ("stop",)),
            **work,
            **self._files(is_for_job=True),
        )
        self._attempt(lambda: (self.acknowledged.add(submit().id), earlier.append(name)))
        if dice.random() < 0.1:
            self.seen["request repeated"] += 1
            self.acknowledged.add(submit().id)

    def _apply_endpoint(self):
        dice, least = self.random, self.random.choice((0, 1, 2))
        scaling = {
            "replicas": {"min": least, "max": least + 3},
            "target_concurrency": 4,
            "scale_down_after": "1m",
            "schedules": dice.choice(
                ({}, {}, {"launch": {"min": 2, "from": "2026-02-01", "to": "2026-02-01T01:00"}})
            ),
        }
        env = dice.choice(({}, {}, {}, {"NEVER_READY": 1}, {"CANNOT_START": 1}))
        work = self._work() | dice.choice(({}, {"gpus": 1, "cpus": None}))
        self.world.endpoint(
            f"api-{work['project']}", env=env, **scaling, **work, **self._files(is_for_job=False)
        )

    def _roll_something(self):
        """An update that keeps its shape, a restart or a rollback."""
        world, dice = self.world, self.random
        if not world.pool.endpoint_ids:
            return
        endpoint = world.pool.workloads[dice.choice(list(world.pool.endpoint_ids))]
        env = dice.choice(({"V": dice.random()}, {"NEVER_READY": 1}, {"CANNOT_START": 1}))
        update = partial(world.apply, endpoint.spec.document() | {"env": env})
        others = (partial(act, ADMIN, endpoint.id) for act in (world.plane.restart, world.plane.roll_back))
        dice.choice((update, update, *others))()

    def _change_load(self):
        loads = {endpoint: self.random.choice((0, 3, 3, 9, 50)) for endpoint in self.world.pool.endpoint_ids}
        loads |= {low_load_id(endpoint): self.random.choice((0, 0, 30)) for endpoint in loads}
        self.world.gateway.load = loads if self.random.random() < 0.9 else None
        self.world.gateway.failing_runs = {run for run in self.world.pool.runs if self.random.random() < 0.1}

    def _stop_something(self):
        if live := list(self.world.pool.workloads):
            self.world.plane.stop(ADMIN, self.random.choice(live))

    def _change_policy(self):
        policy = self._policy()
        self.world.apply({"kind": "pool", **policy})
        self._drawn = policy

    def _policy(self):
        return policies.draw(self.random, self._drawn)

    def _break_something(self):
        dice, engine = self.random, self.world.engine
        roll = dice.random()
        if roll < 0.5 or not engine.live:
            state = dice.choice((NodeState.DOWN, NodeState.DRAINING, NodeState.READY, NodeState.READY))
            engine.set_node(dice.choice(list(engine.nodes)), state)
        elif roll < 0.7 and (ready := [one for one in engine.live if one.task.ready]):
            engine.crash(dice.choice(ready))
        elif roll < 0.85:
            engine.lose(dice.choice(engine.live))
        else:
            dice.choice(engine.live).hangs_ms = 5 * MINUTE_MS
