"""The real control plane and store, over a simulated engine, gateway and clock."""

import random

from gpupool.control.access.vault import Vault
from gpupool.control.books import accounting
from gpupool.control.loop import ControlLoop
from gpupool.control.plane import ControlPlane
from gpupool.control.pool import Pool
from gpupool.domain.node import Node
from gpupool.domain.role import Caller, Role
from gpupool.domain.specs.parsing import parse_spec
from gpupool.domain.wire.routes import Routes
from gpupool.domain.wire.traffic import ReplicaHealth
from gpupool.ledger.question import Question
from gpupool.store.store import Store
from tests.simulation.engine import SimulatedEngine

ADMIN = Caller("owner", Role.ADMIN)
BEGINNING_MS = 1_767_225_600_000  # 2026-01-01 UTC


class Crash(BaseException):
    """The control plane is gone, and nothing in it can catch that."""


def make_nodes(count, gpus, gpu_type="h100", prefix="n", per_switch=100, virtual=True):
    return [
        Node(
            f"{prefix}{number}",
            gpu_type,
            tuple(f"{prefix}{number}/{index}" for index in range(gpus)),
            millicpus=8000 * gpus,
            memory_mib=65536 * gpus,
            switch=f"{prefix}-switch{number // per_switch}",
            virtual=virtual,
        )
        for number in range(count)
    ]


class SimulatedGateway:
    def __init__(self, step):
        self.routes = Routes()
        self.load = {}
        self.answering_runs, self.suspected_runs, self.failing_runs = set(), set(), set()
        self.step = step

    def publish(self, routes):
        self.step("publish")
        self.routes = routes

    def wait_applied(self, timeout_s):
        return True

    def loads(self):
        return self.load

    def health(self):
        return ReplicaHealth(*map(frozenset, (self.answering_runs, self.suspected_runs, self.failing_runs)))


class InterruptibleStore(Store):
    def __init__(self, step):
        super().__init__(None)
        self.step = step
        self.on_commit = lambda changes, now_ms: None

    def commit(self, changes, now_ms):
        self.step("before commit")
        super().commit(changes, now_ms)
        self.on_commit(changes, now_ms)
        self.step("after commit")


class World:
    engine_kind = SimulatedEngine
    has_agents = True

    def __init__(self, nodes, policy=None, seed=0, began_ms=BEGINNING_MS):
        self.now_ms = self.began_ms = began_ms
        self.skew_ms = 0
        """How far the control plane's clock is ahead of the true time."""
        self.repeated = []
        """The stretches of time that its clock has gone back over."""
        self.is_cycling = False
        self.shell = {}
        self.vault = Vault()
        self.interrupt = lambda step: None
        self.on_cycle = lambda cycle: cycle()
        self.engine = self.engine_kind(nodes, self._engine_clock, self._step)
        self.gateway = SimulatedGateway(self._step)
        self.store = InterruptibleStore(self._step)
        self._ids = random.Random(seed)
        self.restart()
        self.settle()
        if policy:
            self.apply({"kind": "pool", **policy})

    def _step(self, name):
        self.interrupt(name)

    def clock(self):
        return self.now_ms + self.skew_ms

    def set_clock(self, skew_ms):
        if skew_ms < self.skew_ms:
            latest_ms = max([self.clock(), *(high for _, high in self.repeated)])
            self.repeated.append((self.now_ms + skew_ms, latest_ms))
        self.due_ms = self.due_ms and self.due_ms + self.skew_ms - skew_ms
        self.skew_ms = skew_ms

    def doubt_ms(self, *moments_ms):
        """How far off the record may have these moments, since a clock was wrong."""
        return sum(high - low for low, high in self.repeated if any(low <= one <= high for one in moments_ms))

    def _engine_clock(self):
        """Runners on one machine share its clock."""
        return self.clock()

    def engine_event_ms(self):
        at_ms = self.engine.next_event_ms()
        return at_ms and at_ms + self.now_ms - self._engine_clock()

    def cycle(self):
        self.is_cycling = True
        try:
            due_ms = self.on_cycle(self.loop.cycle)
        finally:
            self.is_cycling = False
        self.due_ms = due_ms and due_ms - self.skew_ms

    def wake(self):
        """A chore that runs within a cycle leaves its news for the next."""
        if not self.is_cycling:
            self.settle()

    def new_pool(self):
        def random_hex(size):
            return self._ids.randbytes(size).hex()

        return Pool(self.store, self.clock, random_hex, self.engine.info.owner, self.vault)

    def new_repairs(self):
        return None

    def restart(self):
        self.pool = self.new_pool()
        self.loop = ControlLoop(self.pool, self.engine, self.gateway, repairs=self.new_repairs())
        self.plane = ControlPlane(self.pool, self.engine, self.gateway, self.wake)
        self.due_ms = self.now_ms

    def settle(self):
        """Cycles for as long as the engine has news, as its wake-ups would have it."""
        for _ in range(50):
            self.engine.catch_up()
            before = self.engine.news()
            self.cycle()
            self.engine.catch_up()
            if before == self.engine.news() and (self.due_ms is None or self.due_ms > self.now_ms):
                return
        raise AssertionError("the loop does not come to rest")

    def advance(self, duration_ms):
        """With no idle timer, so a wake-up that the loop forgot to ask for shows as a stall."""
        end_ms = self.now_ms + duration_ms
        self.settle()
        while (at_ms := self.next_moment_ms()) is not None and at_ms <= end_ms:
            self.now_ms = max(self.now_ms, at_ms)
            self.settle()
        self.now_ms = max(self.now_ms, end_ms)

    def next_moment_ms(self):
        return min(filter(None, (self.due_ms, self.engine_event_ms())), default=None)

    def pass_unwatched(self, duration_ms):
        self.now_ms += duration_ms
        self.engine.catch_up()

    def apply(self, document, caller=ADMIN, **options):
        return self.plane.apply(caller, parse_spec(document), self.shell, **options)

    def job(self, name, work_s=None, save_s=1, exit_code=0, starts=True, env=None, **spec):
        behaviour = {
            "CANNOT_START": None if starts else 1,
            "WORK_MS": work_s and work_s * 1000,
            "SAVE_MS": save_s and save_s * 1000,
            "EXIT": exit_code,
            **(env or {}),
        }
        env = {key: value for key, value in behaviour.items() if value is not None}
        return self.apply({"kind": "job", "name": name, "command": "train", "env": env, **spec}).workload

    def endpoint(self, name, env=None, **spec):
        env = {"SAVE_MS": 1000, **(env or {})}
        return self.apply({"kind": "endpoint", "name": name, "command": "serve", "env": env, **spec}).workload

    def show(self, name):
        return self.plane.show(ADMIN, name)

    def states(self):
        return {workload.name: workload.state for workload in self.plane.workloads(ended=1000)}

    def events(self, kind):
        return [event for event in self.plane.events(0, 1_000_000) if event.kind == kind]

    def usage(self, by=("project",), **period):
        return accounting.usage(self.pool, Question(by=tuple(by), **period))

    def verify(self):
        return accounting.verify(self.pool)
