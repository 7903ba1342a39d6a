"""One seed's story: random work and faults, then fixed demand, then an end to everything.

Replay a seed with `python -m tests.simulation.scenario SEED`, or a range with `FIRST LAST`.
"""

import contextlib
import random
import sys
from collections import Counter
from functools import partial

from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.domain.node import NodeState
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation import checks
from tests.simulation.world import ADMIN, Crash, World, make_nodes

TEAMS = ("a", "b", "c")
PRIORITIES = ("low", "low", "normal", "normal", "high", "serving")


class Scenario:
    def __init__(self, seed):
        self.random = dice = random.Random(seed)
        nodes = make_nodes(dice.randint(1, 5), dice.choice((4, 8)), per_switch=2)
        nodes += make_nodes(dice.choice((0, 0, 2)), 4, "a100", "m")
        self.seen = Counter()
        self.world = self._make_world(nodes, seed)
        self.began_ms = self.world.now_ms
        self.blind_ms = 0
        self.acknowledged = set()
        self.serial = 0

    def _make_world(self, nodes, seed):
        world = World(nodes, seed=seed)
        world.on_cycle = partial(checks.checked_cycle, world)
        return world

    def play(self, steps=80):
        world, dice = self.world, self.random
        while not world.pool.spec.teams:
            self._attempt(self._change_policy)
        world.interrupt = self._maybe_interrupt
        acts = {
            self._submit: 12,
            self._let_time_pass: 10,
            self._change_load: 3,
            self._apply_endpoint: 2,
            self._roll_something: 2,
            self._stop_something: 1,
            self._change_policy: 1,
            self._break_something: 2,
        }
        for act in dice.choices(list(acts), list(acts.values()), k=steps):
            self._attempt(act)
            self._attempt(world.settle)
            checks.check_state(world)
        world.interrupt = lambda step: None
        world.settle()
        checks.check_ledger(world, self.began_ms, self.blind_ms)
        self._come_to_rest()
        self._drain()
        self.seen.update(event.kind for event in world.plane.events(0, 1_000_000))
        self.seen["reclaimed"] = sum("quota of" in event.message for event in world.events("evicted"))
        return self.seen

    def _come_to_rest(self):
        """With fixed demand, evictions stop."""
        world = self.world
        for name in world.engine.nodes:
            world.engine.set_node(name, NodeState.READY)
        self._stop_what_cannot_start()
        world.advance(200 * HOUR_MS)
        evictions = len(world.events("evicted"))
        world.advance(50 * HOUR_MS)
        assert len(world.events("evicted")) == evictions, "evictions go on with fixed demand"
        checks.check_at_rest(world)
        checks.check_state(world)

    def _stop_what_cannot_start(self):
        """Such an endpoint tries for ever, which is too slow to play for days. It must evict no more."""
        world = self.world
        for endpoint in [world.pool.workloads[one] for one in world.pool.endpoint_ids]:
            if "CANNOT_START" in endpoint.spec.env:
                tried = len(world.engine.history)
                world.advance(HOUR_MS)
                launches = [one.launch for one in list(world.engine.history.values())[tried:]]
                if any(one.workload_id == endpoint.id for one in launches):
                    self.seen["could not start"] += 1
                    before = len(world.events("evicted"))
                    world.advance(HOUR_MS)
                    later = world.events("evicted")[before:]
                    assert not [one for one in later if f"by {endpoint.name} " in one.message]
                world.plane.stop(ADMIN, endpoint.id)

    def _drain(self):
        """Once the endless work is stopped, all that can finish does."""
        world = self.world
        for workload in list(world.pool.workloads.values()):
            if "WORK_MS" not in workload.spec.env:
                world.plane.stop(ADMIN, workload.id)
        world.advance(200 * HOUR_MS)
        for workload in world.plane.workloads():
            assert workload.reason_code == "never_fits", workload
        assert not world.engine.processes
        assert self.acknowledged <= {workload.id for workload in world.plane.workloads(ended=1_000_000)}
        checks.check_endings(world)
        checks.check_ledger(world, self.began_ms, self.blind_ms)

    def _attempt(self, act):
        try:
            with contextlib.suppress(InvalidInput, Conflict, Unavailable):
                act()
        except Crash:
            self._recover()

    def _recover(self):
        """The control plane is down for a while, and work goes on without it."""
        world, dice = self.world, self.random
        self.seen["crash"] += 1
        downtime_ms = dice.choice((0, 2_000, 10 * MINUTE_MS))
        if downtime_ms and not world.engine.live and dice.random() < 0.5:
            world.engine.watched_until_ms = world.now_ms
            world.engine.watching_since_ms = world.now_ms + downtime_ms
            self.blind_ms += downtime_ms
        world.pass_unwatched(downtime_ms)
        world.restart()
        self._attempt(world.settle)

    def _maybe_interrupt(self, step):
        roll = self.random.random()
        if roll < 0.01:
            self.seen[f"crash {step}"] += 1
            raise Crash
        if roll < 0.02 and step not in ("after commit", "publish"):
            raise Unavailable(f"no answer {step}")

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

    def _submit(self):
        dice = self.random
        self.serial += 1
        job = self.world.job(
            f"job{self.serial}",
            work_s=dice.choice((None, None, 1, 30, 600, 7200)),
            save_s=dice.choice((None, 1, 8, 60)),
            exit_code=dice.choice((0, 0, 0, 3)),
            starts=dice.random() < 0.95,
            nodes=dice.choice((1, 1, 1, 2, 3)),
            retries=dice.choice((0, 2)),
            time_limit=dice.choice((None, None, "5m", "3h")),
            on_eviction=dice.choice(("requeue",) * 5 + ("stop",)),
            **self._work(),
        )
        self.acknowledged.add(job.id)

    def _apply_endpoint(self):
        dice, least = self.random, self.random.choice((0, 1, 2))
        scaling = {
            "replicas": {"min": least, "max": least + 3},
            "target_concurrency": 4,
            "scale_down_after": "1m",
        }
        env = dice.choice(({}, {}, {}, {"NEVER_READY": 1}, {"CANNOT_START": 1}))
        work = self._work()
        self.world.endpoint(f"api-{work['project']}", env=env, **scaling, **work)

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
        loads = {endpoint: self.random.choice((0, 3, 9, 50)) for endpoint in self.world.pool.endpoint_ids}
        self.world.gateway.load = loads if self.random.random() < 0.9 else None
        self.world.gateway.failing_runs = {run for run in self.world.pool.runs if self.random.random() < 0.1}

    def _stop_something(self):
        if live := list(self.world.pool.workloads):
            self.world.plane.stop(ADMIN, self.random.choice(live))

    def _change_policy(self):
        self.world.apply({"kind": "pool", **self._policy()})

    def _policy(self):
        dice, teams = self.random, {}
        for name in TEAMS:
            quota = dice.choice((0, 2, 3, 4, 8, 10**9))
            limit = dice.choice((None, None, quota + 4))
            teams[name] = {"projects": [name], "quota": quota, "limit": limit, "max_priority": "serving"}
        guarantees = {
            f"{name}-prod": {
                "project": name,
                "gpu_type": "h100",
                "block": block,
                "gpus": block * dice.randint(1, 2),
            }
            for name, block in (("a", dice.choice((1, 2))), ("b", 1))
            if dice.random() < 0.7
        }
        contract = {
            "gpus": dice.choice((3, 16)),
            "start": "2026-01-01",
            "end": "2026-01-09",
            "price_per_gpu_hour": "2.13",
        }
        eviction = {"min_runtime": dice.choice(("0s", "5m")), "hold_after": dice.choice(("0s", "10m"))}
        return {
            "teams": teams,
            "guarantees": guarantees,
            "eviction": eviction,
            "commitments": {"year": contract},
        }

    def _break_something(self):
        dice, engine = self.random, self.world.engine
        roll = dice.random()
        if roll < 0.5 or not engine.live:
            state = dice.choice((NodeState.DOWN, NodeState.DRAINING, NodeState.READY, NodeState.READY))
            engine.set_node(dice.choice(list(engine.nodes)), state)
        elif roll < 0.6 and (ready := [one for one in engine.live if one.task.ready]):
            engine.crash(dice.choice(ready))
        elif roll < 0.8:
            engine.lose(dice.choice(engine.live))
        else:
            dice.choice(engine.live).hangs_ms = 5 * MINUTE_MS


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[-1]) + 1):
        print(f"seed {seed}", flush=True)
        Scenario(seed).play()
