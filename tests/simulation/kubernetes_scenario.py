"""A story on Kubernetes: the pool's work among other tenants' pods, with drains, and nodes that leave."""

from gpupool.control.repair import commands
from gpupool.domain.node import NodeState
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation import checks, cluster_checks, policies
from tests.simulation.cluster_scenario import OnACluster
from tests.simulation.kubernetes_checks import Watch
from tests.simulation.kubernetes_world import KubernetesWorld
from tests.simulation.pod_accountant import PodAccountant
from tests.simulation.policies import TEAMS
from tests.simulation.remote_scenario import RemoteScenario
from tests.simulation.repair_scenario import URGENCIES
from tests.simulation.world import ADMIN, make_nodes


class KubernetesScenario(OnACluster, RemoteScenario):
    accountant_kind = PodAccountant
    laptop_share = 0.15

    def _make_world(self, seed, began_ms):
        self._node_gpus = self.random.choice((4, 8))
        nodes = make_nodes(self.random.randint(3, 5), self._node_gpus, per_switch=2, virtual=False)
        return KubernetesWorld(nodes, seed=seed, began_ms=began_ms)

    def _set_stage(self):
        self.watch = self.accountant.watch = Watch(self.world, self.seen)
        super()._set_stage()

    def _acts(self):
        return super()._acts() | {self._kubectl: 8, self._lose_the_cluster: 0.7, self._command: 1}

    def _check_now(self):
        world = self.world
        if world.pool.engine_problem is None:
            self.watch.check_pods_are_shown()
        # A start from the store has no pods until it looks.
        (cluster_checks.check_store if world.pool.foreign else checks.check_state)(world)

    def _come_to_rest(self):
        """First among the others' pods, and then without them."""
        world = self.world
        for name in world.engine.nodes:
            world.engine.set_node(name, NodeState.READY)
        world.settle()
        for name in list(world.pool.repairs):
            self._order(commands.resume, name)
        self._enforce()
        self._stop_what_cannot_start()
        self._wait_out(200 * HOUR_MS)
        self.watch.check_at_rest()
        self._check_now()
        self._check_restart_evicts_no_pod()
        for pod in sorted(world.engine.pods.values(), key=lambda pod: pod.node is not None):
            world.engine.delete(pod)
        world.settle()
        super()._come_to_rest()

    def _drain(self):
        """Then the pool leaves no trace, as `down --stop-work` has it."""
        super()._drain()
        world = self.world
        world.pool.is_winding_down = True
        world.settle()
        world.cycle()
        assert not world.pool.engine_has_work, "a taint outlasts the pool"

    def _check_restart_evicts_no_pod(self):
        if pods := self.world.engine.bound_pods:
            self._check_restart_disturbs_nothing()
            assert not any(one.is_evicted for one in pods), "a restart evicted a pod"

    def _stay_down(self, downtime_ms):
        """Other tenants go on."""
        world = self.world
        self.accountant.blind_spells.append((world.now_ms, world.now_ms + downtime_ms))
        world.pass_unwatched(downtime_ms // 2)
        if self.random.random() < 0.5:
            self._kubectl()
        world.pass_unwatched(downtime_ms // 2)

    def _lose_the_cluster(self):
        world = self.world
        self.seen["outage"] += 1
        world.engine.is_away = True
        try:
            world.settle()
            assert world.pool.engine_problem
            self._stay_down(self.random.choice((3_000, 20 * MINUTE_MS)))
            self.random.choice((self._submit, self._change_policy))()
        finally:
            world.engine.is_away = False

    def _kubectl(self):
        dice = self.random
        self.serial += 1
        self.world.kubectl(
            f"p{self.serial}",
            gpus=dice.choice((1, 1, 2, 4)),
            namespace=dice.choice((*TEAMS, "other")),
            work_ms=dice.choice((None, None, 400, 30_000, 4 * MINUTE_MS, HOUR_MS)),
            leaving_ms=dice.choice((1_000, 30_000, 30 * MINUTE_MS)),
            tolerates_all=dice.random() < 0.1,
        )

    def _command(self):
        dice, pool = self.random, self.world.pool
        if pool.repairs and dice.random() < 0.5:
            self._order(commands.resume, dice.choice(list(pool.repairs)))
        else:
            names = [one.node for one in self.world.engine.bound_pods] or list(self.world.engine.nodes)
            self._order(commands.drain, dice.choice(names), "", dice.choice(URGENCIES))

    def _order(self, change, name, *arguments):
        pool = self.world.pool
        with pool.changing():
            if name in pool.nodes:
                change(pool, name, ADMIN.user, *arguments)
        self.world.settle()

    def _policy(self):
        def guarantees(dice):
            whole_node = {"gpu_type": "h100", "block": self._node_gpus, "gpus": self._node_gpus}
            return {f"{name}-prod": {"project": name, **whole_node} for name in "ab" if dice.random() < 0.55}

        return policies.draw(self.random, self._drawn, guarantees=guarantees)

    def _break_something(self):
        dice, engine = self.random, self.world.engine
        roll = dice.random()
        if roll < 0.2 and engine.pods:
            engine.delete(dice.choice(list(engine.pods.values())))
        elif roll < 0.35:
            self.seen["node deleted"] += 1
            engine.delete_node(dice.choice(list(engine.nodes)))
        else:
            super()._break_something()
