"""The worlds with machines under them: monitors that report, tests that run, and a provider that repairs."""

from dataclasses import replace

from gpupool.control.repair.service import Repairs
from gpupool.control.views.pool_views import node_infos
from gpupool.domain.units import MINUTE_MS, SECOND_MS
from gpupool.engines.protocol import LogPiece
from gpupool.health.acceptance import result_line
from tests.simulation.cluster import SimulatedCluster
from tests.simulation.cluster_world import ClusterWorld
from tests.simulation.engine import SimulatedEngine
from tests.simulation.machine import REMEDIES, Defect, Machine, examine
from tests.simulation.world import ADMIN, BEGINNING_MS, World

EXAM_MS = 2 * MINUTE_MS
BOOT_MS = 4 * MINUTE_MS
DELIVERY_MS = 30 * MINUTE_MS
_HEARTBEAT_MS = 5 * SECOND_MS
_ATTENTION_MS = MINUTE_MS


class _Examining:
    def start(self, launch):
        behaviour = {"WORK_MS": EXAM_MS, "SAVE_MS": 100}
        super().start(replace(launch, env=behaviour) if launch.run_id.startswith("t-") else launch)

    def read_log(self, source, offset, limit):
        process = self.history.get(source.run_id)
        if process is None or not process.is_exam:
            return super().read_log(source, offset, limit)
        if source.run_id not in self.finished:
            return LogPiece(offset, b"")
        result = examine([self.machines[place.node] for place in process.launch.placements])
        return LogPiece(0, result_line(result).encode())


class Provider:
    def __init__(self, world):
        self._world = world
        self.remedies = set(REMEDIES)
        self.error = None
        self.requests = {}
        self.delivery_ms = lambda name: world.now_ms + DELIVERY_MS

    @property
    def deeds(self):
        return [(one.remedy, one.node) for one in self.requests.values()]

    def offers(self, remedy, node):
        return remedy in self.remedies

    def apply(self, request):
        world, machine = self._world, self._world.machines[request.node]
        world.interrupt("before remedy")
        if self.error:
            raise self.error
        if (key := (request.key, request.remedy)) not in self.requests:
            self.requests[key] = request
            world.on_remedy(request)
            machine.cure(request.remedy)
            if request.remedy != "reset":
                is_replaced = request.remedy == "replace"
                world.power_off(request.node)
                world.engine.kill_all_on(request.node)
                boots_ms = self.delivery_ms(request.node) if is_replaced else world.now_ms + BOOT_MS
                machine.boots_ms = boots_ms if machine.can_boot else None
        world.interrupt("after remedy")
        return f"{request.remedy} done"


class _Fleet:
    """Time passes by the second only for a while after a monitor falls silent. Otherwise it leaps."""

    def __init__(self, nodes, policy=None, seed=0, began_ms=BEGINNING_MS):
        self.machines = {}
        self.provider = Provider(self)
        self.on_remedy = lambda request: None
        self.has_heartbeats = True
        """Without them, only monitors that have news or whose node is in repair speak."""
        self._is_woken, self._attentive_until_ms, self._looked_ms = False, 0, 0
        super().__init__(nodes, policy, seed, began_ms)
        self.engine.machines = self.machines
        self.machines.update({one.name: Machine(one.name, len(one.gpu_ids), self.now_ms) for one in nodes})
        self._looked_ms = 0
        self.settle()

    def new_repairs(self):
        self.repairs = Repairs(self.pool, self.engine, self._wake, lambda: self.provider, lambda work: work())
        for machine in self.machines.values():
            machine.spoke_ms = None
        if not all(one.speaks for one in self.machines.values()):
            self.pay_attention()
        return self.repairs

    def deliver(self, name, report):
        self.repairs.take(name, report)

    def fail(self, name, rule, cure="reboot"):
        """A line in the kernel log. With no cure, nothing is wrong that a test could find."""
        machine = self.machines[name]
        machine.log(rule, self.now_ms)
        if cure:
            machine.defects.append(Defect(rule, cure))

    def ail(self, name, rule, cure, **traits):
        self.machines[name].defects.append(defect := Defect(rule, cure, **{"is_reported": True} | traits))
        self.machines[name].spoke_ms = None
        return defect

    def heal(self, name):
        self.machines[name].defects, self.machines[name].spoke_ms = [], None

    def silence(self, name):
        self.machines[name].has_monitor = False
        self.pay_attention()

    def power_off(self, name):
        """Its work stands still, and nothing says so."""
        self.machines[name].is_on = False
        if self.engine.cluster:
            self.engine.dead.add(name)
        for process in self.engine.live_on(name):
            process.finishes_ms = None
        self.pay_attention()

    def node(self, name):
        with self.pool.reading():
            return next(one for one in node_infos(self.pool) if one.name == name)

    def node_states(self):
        return {name: str(node.state) for name, node in self.pool.nodes.items()}

    def where(self, name):
        live = (one for one in self.engine.live if one.launch.name == name)
        return sorted(place.node for one in live for place in one.launch.placements)

    def command(self, change, name, *arguments):
        with self.pool.changing():
            change(self.pool, name, ADMIN.user, *arguments)
        self.settle()

    def settle(self):
        for _ in range(50):
            self._is_woken = False
            self._boot_machines()
            self._hear_monitors()
            super().settle()
            if not self._is_woken:
                return
        raise AssertionError("the node loop does not come to rest")

    def advance(self, duration_ms):
        end_ms = self.now_ms + duration_ms
        self.settle()
        while (at_ms := self.next_moment_ms()) is not None and at_ms <= end_ms:
            self.now_ms = max(self.now_ms, at_ms)
            is_due = at_ms in (self.due_ms, self.engine_event_ms())
            self._is_woken = False
            self._boot_machines()
            self._hear_monitors()
            if is_due or self._is_woken:
                self.settle()
        self.now_ms = max(self.now_ms, end_ms)
        self.settle()

    def until(self, condition, most_ms, step_ms=SECOND_MS):
        """Returns how long it took."""
        began_ms = self.now_ms
        self.settle()
        while not condition():
            assert self.now_ms - began_ms < most_ms, [str(one) for one in self.plane.events(0, 10**6)[-15:]]
            self.advance(step_ms)
        return self.now_ms - began_ms

    def next_moment_ms(self):
        moments = [self.due_ms, self.engine_event_ms(), *(m.boots_ms for m in self.machines.values())]
        if self.now_ms < self._attentive_until_ms:
            moments.append(self._looked_ms + SECOND_MS)
        return min((at_ms for at_ms in moments if at_ms is not None), default=None)

    def _wake(self):
        self._is_woken = True

    def pay_attention(self, duration_ms=_ATTENTION_MS):
        if self.has_heartbeats:
            self._attentive_until_ms = max(self._attentive_until_ms, self.now_ms + duration_ms)

    def _boot_machines(self):
        for name, machine in self.machines.items():
            if machine.boots_ms is not None and machine.boots_ms <= self.now_ms:
                self.engine.kill_all_on(name)
                machine.boot(self.now_ms)
                if self.engine.cluster:
                    self.engine.dead.discard(name)

    def _hear_monitors(self):
        for name, machine in self.machines.items():
            is_regular = self.has_heartbeats or name in self.pool.repairs
            has_news = machine.unsent or machine.spoke_ms is None
            is_due = has_news or (is_regular and self.now_ms - machine.spoke_ms >= _HEARTBEAT_MS)
            if machine.speaks and is_due and name in self.pool.nodes:
                self.deliver(name, machine.report(self.now_ms))
                machine.spoke_ms, machine.unsent = self.now_ms, []
        if self.has_heartbeats and self.now_ms - self._looked_ms >= SECOND_MS:
            self._looked_ms = self.now_ms
            self.repairs.vigil.look()


class LocalFleet(_Fleet, World):
    engine_kind = type("ExaminingEngine", (_Examining, SimulatedEngine), {})


class ClusterFleet(_Fleet, ClusterWorld):
    engine_kind = type("ExaminingCluster", (_Examining, SimulatedCluster), {})

    def __init__(self, nodes, policy=None, seed=0, began_ms=BEGINNING_MS):
        policy = policy or {}
        health = {"mode": "enforce", "tests": {"run_as": "tester"}} | policy.get("health", {})
        super().__init__(nodes, policy | {"health": health}, seed, began_ms)
