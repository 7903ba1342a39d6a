"""One seed's story of failing machines, an admin's commands and crashes, and then of a calm.

Replay a seed with `python -m tests.simulation.repair_scenario SEED`, or a range with `FIRST LAST`.
"""

import contextlib
import random
import sys
from collections import Counter
from functools import partial

from gpupool.control.repair import commands
from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.domain.health.rule import Action
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation import checks, cluster_checks
from tests.simulation.fleet import ClusterFleet, LocalFleet
from tests.simulation.machine import REMEDIES
from tests.simulation.world import Crash, make_nodes

EVENTS = ("xid-13", "xid-63", "xid-64", "xid-79", "xid-79", "xid-95", "xid-109", "xid-119")
CONDITIONS = ("port-down", "disk-full", "memory-unrepairable", "gpu-missing", "running-hot")
URGENCIES = ("now", "after-checkpoint", "when-idle")


class RepairScenario:
    def __init__(self, seed):
        self.random = dice = random.Random(seed)
        self.is_cluster = seed % 2 == 1
        health = {"spares": dice.randint(0, 2), "max_drained_percent": dice.choice((10, 50, 100))}
        guarantee = {"project": "a", "gpus": 8, "block": 4} | ({"run_as": "chat"} if self.is_cluster else {})
        policy = {"teams": {"a": {"projects": ["a"], "max_priority": "serving"}}, "health": health}
        nodes = make_nodes(dice.randint(3, 7), 8)
        kind = ClusterFleet if self.is_cluster else LocalFleet
        world = self.world = kind(nodes, policy | {"guarantees": {"prod": guarantee}}, seed)
        if not self.is_cluster:
            world.on_cycle = partial(checks.checked_cycle, world)
        world.on_remedy = self._check_remedy
        world.endpoint("chat", project="a", guarantee="prod", gpus=2, replicas={"min": 3, "max": 3})
        self.seen, self._serial = Counter(), 0

    def play(self, steps=50):
        world, dice = self.world, self.random
        acts = {self._submit: 6, self._let_time_pass: 10, self._break: 5, self._command: 2, self._mend: 1}
        world.interrupt = self._maybe_interrupt
        for act in dice.choices(list(acts), list(acts.values()), k=steps):
            self._attempt(act)
            self._attempt(world.settle)
            self._check_now()
        world.interrupt = lambda step: None
        self._calm_down()
        self._check_at_rest()
        self.seen.update(event.kind for event in world.plane.events(0, 1_000_000))
        self.seen.update(remedy for remedy, _ in world.provider.deeds)
        return self.seen

    def _attempt(self, act):
        try:
            with contextlib.suppress(InvalidInput, Conflict, Unavailable):
                act()
        except Crash:
            self.world.pass_unwatched(self.random.choice((0, 2_000, 10 * MINUTE_MS)))
            self.world.restart()
            self._attempt(self.world.settle)

    def _maybe_interrupt(self, step):
        if self.random.random() < (0.15 if "remedy" in step else 0.003):
            self.seen[f"crash {step}"] += 1
            raise Crash

    def _submit(self):
        dice, self._serial = self.random, self._serial + 1
        shape = {"gpus": dice.choice((1, 4, 8)), "nodes": dice.choice((1, 1, 2))}
        priority, times = (
            dice.choice(("low", "normal")),
            (dice.choice((60, 3000)), dice.choice((1, 20, None))),
        )
        self.world.job(f"job{self._serial}", *times, project="a", priority=priority, **shape)

    def _let_time_pass(self):
        self.world.advance(self.random.choice((500, 5_000, MINUTE_MS, 3 * MINUTE_MS, 20 * MINUTE_MS)))

    def _break(self):
        world, dice = self.world, self.random
        name, roll = dice.choice(list(world.machines)), dice.random()
        if not world.machines[name].is_on:
            return
        if roll < 0.55:
            world.fail(name, dice.choice(EVENTS), dice.choice((None, *REMEDIES)))
        elif roll < 0.75:
            world.ail(name, dice.choice(CONDITIONS), dice.choice((None, *REMEDIES)))
        elif roll < 0.8:
            world.ail(name, "all-reduce-slow", "reboot", is_reported=False, shows_in_pairs=True)
        elif roll < 0.85:
            world.provider.error = Unavailable("the controller does not answer")
        elif self.is_cluster:
            world.power_off(name)
            world.machines[name].boots_ms = dice.choice((None, world.now_ms + 3 * MINUTE_MS))

    def _mend(self):
        self.world.provider.error = None
        self.world.heal(self.random.choice(list(self.world.machines)))

    def _command(self):
        dice = self.random
        change, *arguments = dice.choice(
            (
                (commands.drain, "work on it", dice.choice(URGENCIES)),
                (commands.test, "standard", dice.choice(URGENCIES)),
                (commands.remedy, dice.choice((Action.REBOOT, Action.REPLACE)), dice.choice(URGENCIES)),
                (commands.resume,),
                (commands.proceed,),
            )
        )
        self.world.command(change, dice.choice(list(self.world.machines)), *arguments)

    def _check_remedy(self, request):
        repair = self.world.pool.repairs[request.node]
        left = [one.launch.name for one in self.world.engine.live_on(request.node)]
        assert not left or repair.urgency == "now", f"{request.node} had its {request.remedy} under {left}"

    def _check_now(self):
        world = self.world
        (cluster_checks.check_store if self.is_cluster else checks.check_state)(world)
        for name, repair in world.pool.repairs.items():
            assert world.node(name).reason, f"{name} is in repair, and does not say why"
            work = (one for one in world.engine.live_on(name) if not one.is_exam)
            # A cluster may have started it before it was given the order.
            late = [one for one in work if one.task.started_ms > repair.step_ms + 11 * MINUTE_MS]
            assert repair.step == "queued" or not late, f"{late[0].launch.name} was started on {name}"

    def _calm_down(self):
        """A person ends their own drains and answers when asked. All else is left to the loop."""
        world = self.world
        world.provider.error = None
        for name, machine in world.machines.items():
            world.heal(name)
            record = world.pool.record_of(name)
            if not machine.is_on and (record.maintenance or "node-lost" in record.waived):
                machine.boots_ms = machine.boots_ms or world.now_ms
        world.pay_attention()
        for _ in range(12):
            world.advance(2 * HOUR_MS)
            for name, repair in list(world.pool.repairs.items()):
                if world.pool.record_of(name).maintenance:
                    world.command(commands.resume, name)
                elif repair.step == "wait" and not world.machines[name].is_on:
                    world.machines[name].boots_ms = world.now_ms
                elif repair.is_held or (repair.step == "wait" and repair.retry_ms is None):
                    world.command(commands.proceed, name)

    def _check_at_rest(self):
        world = self.world
        assert not world.pool.repairs, f"stuck: {world.pool.repairs}"
        assert all(one.is_on for one in world.machines.values()), "a machine that is off is in service"
        assert set(world.node_states().values()) <= {"ready", "spare"}
        assert world.show("chat").ready_replicas == 3
        for job in world.plane.workloads(ended=1000):
            assert job.kind != "job" or job.state == "succeeded" or job.reason_code == "never_fits", job
        if self.is_cluster:
            cluster_checks.check_guarantees_are_whole(world)
            assert set(world.engine.batch.orders.values()) <= {"keep"}
            cluster_checks.check_ledger(world)
        else:
            checks.check_at_rest(world)
            checks.check_endings(world)
            checks.check_ledger(world, world.began_ms, 0)


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[-1]) + 1):
        print(number, dict(RepairScenario(number).play()))
