"""A story of failing machines under work and an admin's commands, and then of a calm."""

from functools import partial

from gpupool.control.repair import commands
from gpupool.domain.errors import Unavailable
from gpupool.domain.health.rule import Action
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation import checks, cluster_checks, policies
from tests.simulation.cluster_scenario import OnACluster
from tests.simulation.cluster_world import USERS
from tests.simulation.fleet import ClusterFleet, LocalFleet
from tests.simulation.groundwork_file import GroundworkFile
from tests.simulation.machine import REMEDIES
from tests.simulation.story import Story
from tests.simulation.world import make_nodes

EVENTS = ("xid-13", "xid-63", "xid-64", "xid-79", "xid-79", "xid-95", "xid-109", "xid-119")
CONDITIONS = ("port-down", "disk-full", "memory-unrepairable", "gpu-missing", "running-hot")
URGENCIES = ("now", "after-checkpoint", "when-idle")


class RepairScenario(Story):
    fleet_kind = LocalFleet

    def __init__(self, seed):
        super().__init__(seed)
        world = self.world
        self.is_cluster = world.engine.cluster is not None
        self._drawn = None
        self._change_policy()
        world.on_remedy, world.deliver = self._check_remedy, self._deliver
        world.endpoint("chat", project="a", guarantee="prod", gpus=2, replicas={"min": 3, "max": 3})

    def _make_world(self, seed, began_ms):
        nodes = make_nodes(self.random.randint(3, 7), 8, virtual=self.is_virtual)
        world = self.fleet_kind(nodes, None, seed, began_ms)
        if not world.engine.cluster:
            world.on_cycle = partial(checks.checked_cycle, world)
        return world

    def play(self):
        acts = {self._submit: 6, self._let_time_pass: 10, self._break: 5, self._command: 2, self._mend: 1}
        acts |= {self._change_policy: 1, self._break_many: 0.6}
        self._play_acts(acts, self.random.choice((15, 20, 25, 60)))
        self._calm_down()
        self._check_at_rest()
        self._check_restart_disturbs_nothing()
        self.seen.update(remedy for remedy, _ in self.world.provider.deeds)
        return self._conclude()

    def _change_policy(self, mode=None):
        guarantee = {"project": "a", "gpus": 8, "block": 4} | ({"run_as": "chat"} if self.is_cluster else {})
        policy = policies.draw(
            self.random,
            self._drawn,
            teams=lambda _: {"a": {"projects": ["a"], "max_priority": "serving"}},
            guarantees=lambda _: {"prod": guarantee},
            eviction=lambda _: {"mode": "enforce"},
            users=lambda _: USERS if self.is_cluster else {},
            health=self._health,
        )
        if mode:
            policy["health"] = policy["health"] | {"mode": mode}
        self.world.apply({"kind": "pool", **policy})
        self._drawn = policy

    def _health(self, dice):
        return {
            "mode": dice.choice(("enforce",) * 9 + ("observe",)),
            "spares": dice.randint(0, 2),
            "max_drained_percent": dice.choice((10, 50, 100)),
            "max_fatal_percent": dice.choice((50, 100)),
            "max_replacements_per_hour": dice.choice((1, 2)),
            "rules": dice.choice(({}, {}, {"xid-13": "reboot"})),
            "tests": {"run_as": "tester"} if self.is_cluster else {},
        }

    def _deliver(self, name, report):
        """One whose answer is lost is sent again."""
        self.world.repairs.take(name, report)
        if report.events and self.line.is_bad and self.random.random() < 0.3:
            self.seen["health report repeated"] += 1
            self.world.cycle()
            self.world.repairs.take(name, report)
            news = self.world.pool.record_of(name).news
            assert self.world.pool.engine_problem or not news or news.is_condition, "a fault counts twice"

    def _submit(self):
        dice, self.serial = self.random, self.serial + 1
        shape = {"gpus": dice.choice((1, 4, 8)), "nodes": dice.choice((1, 1, 2, 3))}
        shape |= {"array": "0-1"} if dice.random() < 0.1 else {}
        priority, times = (
            dice.choice(("low", "normal")),
            (dice.choice((60, 3000)), dice.choice((1, 20, None))),
        )
        self.world.job(f"job{self.serial}", *times, project="a", priority=priority, **shape)

    def _let_time_pass(self):
        self.world.advance(self.random.choice((500, 5_000, MINUTE_MS, 3 * MINUTE_MS, 20 * MINUTE_MS)))
        if self.world.pool.engine_problem is None:
            self._check_nodes()

    def _break(self):
        world, dice = self.world, self.random
        name, roll = dice.choice(list(world.machines)), dice.random()
        if not world.machines[name].is_on:
            return
        if roll < 0.5:
            world.fail(name, dice.choice(EVENTS), dice.choice((None, *REMEDIES)))
        elif roll < 0.68:
            world.ail(name, dice.choice(CONDITIONS), dice.choice((None, *REMEDIES)))
        elif roll < 0.73:
            world.ail(name, "all-reduce-slow", "reboot", is_reported=False, shows_in_pairs=True)
        elif roll < 0.79:
            self.seen["GPUs swapped"] += 1
            world.machines[name].cure("replace")
        elif roll < 0.84:
            world.silence(name)
            world.advance(MINUTE_MS)
            self._check_silence_is_told(name)
        elif roll < 0.88:
            world.provider.error = Unavailable("the controller does not answer")
        elif self.is_cluster:
            world.power_off(name)
            world.machines[name].boots_ms = dice.choice((None, world.now_ms + 3 * MINUTE_MS))

    def _break_many(self):
        rule = self.random.choice(EVENTS)
        for name in self.random.sample(list(self.world.machines), 3):
            if self.world.machines[name].is_on:
                self.world.fail(name, rule)

    def _mend(self):
        world, name = self.world, self.random.choice(list(self.world.machines))
        world.provider.error, world.machines[name].has_monitor = None, True
        world.heal(name)

    def _check_silence_is_told(self, name):
        if not self.world.repeated:
            assert self.world.node(name).health != "healthy", f"{name} is silent, and is called healthy"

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
        checks.check_state(self.world)

    def _check_nodes(self):
        world = self.world
        for name, repair in world.pool.repairs.items():
            assert world.pool.nodes[name].reason, f"{name} is in repair, and does not say why"
            work = (one for one in world.engine.live_on(name) if not one.is_exam)
            # A cluster may have started it before it was given the order.
            late = [one for one in work if one.task.started_ms > repair.step_ms + 11 * MINUTE_MS]
            assert repair.step == "queued" or not late, f"{late[0].launch.name} was started on {name}"

    def _calm_down(self):
        """A person ends their own drains and answers when asked. All else is left to the loop."""
        world = self.world
        world.provider.error = None
        self._change_policy("enforce")
        for name, machine in world.machines.items():
            machine.has_monitor = True
            world.heal(name)
            record = world.pool.record_of(name)
            if not machine.is_on and (record.maintenance or "node-lost" in record.waived):
                machine.boots_ms = machine.boots_ms or world.now_ms
        world.pay_attention()
        for _ in range(12):
            self._wait_out(2 * HOUR_MS)
            if not world.pool.repairs and world.next_moment_ms() is None:
                return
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
            assert job.kind != "job" or job.state == "succeeded" or self._is_too_wide(job), f"stuck: {job}"
        if self.is_cluster:
            cluster_checks.check_guarantees_are_whole(world)
            assert set(world.engine.batch.orders.values()) <= {"keep"}
        else:
            checks.check_at_rest(world)
            checks.check_state(world)

    def _is_too_wide(self, job):
        """Only a guarantee's blocks may keep an accepted job out for good."""
        pool = self.world.pool
        spec, guaranteed = pool.workloads[job.id].spec, [node for node, _ in checks.guaranteed_gpus(pool)]
        return sum(8 - guaranteed.count(name) >= spec.gpus.gpus for name in pool.nodes) < spec.nodes


class ClusterRepairScenario(OnACluster, RepairScenario):
    """It is a cluster that gpupool has built."""

    fleet_kind = ClusterFleet

    def _set_stage(self):
        self.groundwork = GroundworkFile(self.world, self.random, self.seen)
        self._bystanders += (self.groundwork,)

    def _restart(self):
        super()._restart()
        with self._undisturbed():
            self.groundwork.follow()

    def _calm_down(self):
        self.groundwork.follow()
        super()._calm_down()
        self.groundwork.follow()
