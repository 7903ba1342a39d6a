"""Promise 1 on Kubernetes, and what the pool may do about others' pods, held against the cluster's truth."""

from collections import Counter, defaultdict

from gpupool.domain.health.repair import Step
from tests.simulation import checks


def guaranteed_nodes(pool):
    return {node: name for (node, _), name in checks.guaranteed_gpus(pool).items()}


def _is_for_block(reservation):
    return reservation.demand_id.count(":") == 2


class Watch:
    def __init__(self, world, seen):
        self._world, self._seen = world, seen
        self.intruders = set()
        """The pods that did get onto a guarantee's node: past its taint, or before it."""
        self.looks_ms = defaultdict(list)
        """By pod: when the pool saw it, in a cycle that went through."""
        self._run_ids, self._claimed = set(), set()
        self._note_books = world.store.on_commit
        world.on_cycle, world.store.on_commit = self._cycle, self._on_commit
        world.engine.on_bind, world.engine.on_evict = self._on_bind, self._on_evict

    def check_at_rest(self):
        """Guarantees are whole, and have their nodes to themselves."""
        pool, engine = self._world.pool, self._world.engine
        held = Counter(checks.guaranteed_gpus(pool).values())
        assert held == {name: one.gpus for name, one in pool.spec.guarantees.items()}, "a guarantee is short"
        assert engine.taints == guaranteed_nodes(pool), "a taint is left over"
        assert not engine.cordons, "a cordon is left over"
        staying = [one.name for one in engine.bound_pods if one.node in engine.taints]
        assert not staying, f"{staying} stay on a guarantee's node"

    def check_pods_are_shown(self):
        world = self._world
        shown = [one.id for one in world.plane.workloads() if one.id.startswith("pod-")]
        assert sorted(shown) == sorted(one.id for one in world.engine.bound_pods), "`ps` has other pods"

    def _cycle(self, cycle):
        world, began_ms = self._world, self._world.now_ms
        due_ms = checks.checked_cycle(world, cycle, self._contested_nodes)
        if world.pool.engine_problem is None and not world.pool.is_winding_down:
            self._check_fences()
            for pod_id in world.engine.observed.foreign:
                self.looks_ms[pod_id].append(began_ms)
        return due_ms

    def _contested_nodes(self):
        engine = self._world.engine
        seen = {one.placements[0].node for one in engine.observed.foreign.values()}
        return seen | (engine.nodes.keys() - self._world.pool.nodes.keys()) | self._world.pool.repairs.keys()

    def _check_fences(self):
        pool, engine = self._world.pool, self._world.engine
        for node, name in (self._claims() | guaranteed_nodes(pool)).items():
            assert engine.taints.get(node) == name, f"{node} is for {name}, and is not fenced"
        for node, repair in pool.repairs.items():
            is_out = node in pool.nodes and repair.step in (Step.DRAIN, Step.MAINTENANCE)
            assert not is_out or node in engine.cordons, f"{node} is drained, and is not cordoned"

    def _claims(self):
        blocks = filter(_is_for_block, self._world.pool.reservations.values())
        return {one.placements[0].node: one.demand_id.split(":")[1] for one in blocks if one.expires_ms}

    def _on_commit(self, changes, now_ms):
        self._note_books(changes, now_ms)
        world = self._world
        if not world.is_cycling:
            return
        for one in filter(None, changes.reservations.values()):
            if _is_for_block(one):
                self._note_block(one.placements[0].node, is_placed=one.expires_ms is None)
        for run in changes.runs.values():
            if run.id not in self._run_ids and run.ended_ms is None:
                self._check_room(run)
            self._run_ids.add(run.id)

    def _note_block(self, node, is_placed):
        for pod in (one for one in self._world.engine.bound_pods if one.node == node):
            self._claimed.add(pod)
            if is_placed:
                assert pod.id not in self._world.engine.observed.foreign, f"a block was put over {pod.name}"
                self.intruders.add(pod)

    def _check_room(self, run):
        """A pod may take room a moment after the pool has looked, but what it has seen is taken."""
        pool, seen = self._world.pool, self._world.engine.observed.foreign.values()
        for place in run.placements:
            if place.gpus and place.node not in guaranteed_nodes(pool):
                own = sum(
                    len(p.gpus) for r in pool.runs.values() for p in r.placements if p.node == place.node
                )
                others = sum(one.gpus for one in seen if one.placements[0].node == place.node)
                assert own + others <= len(pool.nodes[place.node].gpu_ids), f"{run.id} was given a pod's GPUs"

    def _on_bind(self, pod):
        self._seen["pod"] += 1
        if pod.node in guaranteed_nodes(self._world.pool):
            self._seen["pod on a guarantee's node"] += 1
            self.intruders.add(pod)
        elif pod.node in self._claims():
            self._claimed.add(pod)

    def _on_evict(self, pod):
        pool = self._world.pool
        repair = pool.repairs.get(pod.node)
        is_drained = repair is not None and repair.urgency != "when-idle"
        assert is_drained or pod in self._claimed | self.intruders, f"{pod.name} was evicted for no guarantee"
        self._seen["pod drained" if is_drained else "pod evicted"] += 1
