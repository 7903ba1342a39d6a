"""The real control plane and store, over a simulated Kubernetes."""

from gpupool.control import policy_change
from gpupool.domain.specs.pool import PoolSpec
from tests.simulation.orchestrator import Pod, SimulatedKubernetes
from tests.simulation.world import ADMIN, BEGINNING_MS, World


class KubernetesWorld(World):
    engine_kind = SimulatedKubernetes
    has_agents = False

    def __init__(self, nodes, policy=None, seed=0, began_ms=BEGINNING_MS):
        self._skews_ms = [0]
        super().__init__(nodes, policy, seed, began_ms)
        self.engine.dice.seed(seed)
        self.engine.pools_clock = self.clock

    def set_clock(self, skew_ms):
        super().set_clock(skew_ms)
        self._skews_ms.append(skew_ms)

    def doubt_ms(self, *moments_ms):
        return max(self._skews_ms) - min(self._skews_ms)

    def _engine_clock(self):
        return self.now_ms

    def restart(self):
        """The engine is part of the control plane's process, so its watch ends with that."""
        super().restart()
        self.engine.is_blind = True
        if self.pool.spec.engine != "kubernetes":
            first = PoolSpec.model_validate({"engine": "kubernetes", "kubernetes": {"image": "train:1"}})
            with self.pool.changing():
                policy_change.put_in_force(self.pool, first, ADMIN.user)

    def advance(self, duration_ms):
        super().advance(duration_ms)
        self.engine.catch_up()

    def kubectl(self, name, gpus=1, namespace="other", **traits):
        self.engine.catch_up()
        self.engine.create(pod := Pod(name, namespace, gpus, **traits))
        return pod
