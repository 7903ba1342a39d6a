"""The engine of a simulated Kubernetes, whose scheduler counts GPUs and serves other tenants too.

It reports what the Kubernetes engine would, and objects to misuse.
"""

import random
from collections import Counter
from dataclasses import dataclass

from gpupool.domain.clusters.foreign_job import POD_PREFIX, ForeignJob, Resistance
from gpupool.domain.errors import Unavailable
from gpupool.domain.node import NodeState, Placement
from gpupool.domain.report import TaskReport
from gpupool.domain.units import SECOND_MS
from gpupool.engines.protocol import EngineInfo, Observation
from tests.simulation.batch import whole_second
from tests.simulation.engine import SimulatedEngine

_UNSCHEDULABLE_MS = 10 * SECOND_MS


@dataclass(eq=False)
class Pod:
    """Another tenant's."""

    name: str
    namespace: str
    gpus: int
    work_ms: int | None = None
    grace_ms: int = 30 * SECOND_MS
    leaving_ms: int = SECOND_MS
    """From its eviction to its end, with whatever its disruption budget holds that up."""
    tolerates_all: bool = False
    created_ms: int = 0
    node: str | None = None
    bound_ms: int | None = None
    ends_ms: int | None = None
    ended_ms: int | None = None
    is_evicted: bool = False
    job: ForeignJob | None = None

    @property
    def id(self):
        return POD_PREFIX + self.name

    @property
    def title(self):
        return f"{self.namespace}/{self.name}"


class SimulatedKubernetes(SimulatedEngine):
    info = EngineInfo("kubernetes", "enforced", None)

    def __init__(self, nodes, clock, step):
        self.wall_clock, self.now_ms = clock, clock()
        super().__init__(nodes, lambda: self.now_ms, self._call)
        self._interrupt = step
        self.pools_clock = clock
        self.dice = random.Random(0)
        self.pods, self.all_pods = {}, []
        self.taints, self.cordons = {}, {}
        self.deleted_nodes, self.ever_deleted = set(), set()
        self.gaps_ms, self._looked_ms = [], self.now_ms
        """From the last look of each watch to the first of the next."""
        self.is_away = self.is_blind = False
        self.observed = None
        self.on_bind = self.on_evict = lambda pod: None
        self._unbound, self._fetching = {}, {}
        """The pool's runs: when each is given up, and when its command starts."""

    @property
    def bound_pods(self):
        return [one for one in self.pods.values() if one.node]

    def configure(self, section):
        pass

    def has_traces(self):
        return bool(self.processes or self.taints)

    def observe(self):
        runs = super().observe().runs
        if self.is_blind:
            self.is_blind, self.watching_since_ms = False, self.pools_clock()
            self.gaps_ms.append(self.now_ms - self._looked_ms)
        self._looked_ms = self.now_ms
        nodes = tuple(one for one in self.nodes.values() if one.name not in self.deleted_nodes)
        foreign = {one.id: one.job for one in self.bound_pods if one.node not in self.deleted_nodes}
        self.observed = Observation(nodes, runs, self.watching_since_ms, foreign=foreign)
        return self.observed

    def arrange(self, arrangement):
        self.step("before arrange")
        self.taints, self.cordons = dict(arrangement.guarantees), dict(arrangement.cordons)
        self._schedule()
        for pod in self.bound_pods:
            if pod.id in arrangement.victims and not pod.is_evicted:
                self.on_evict(pod)
                gone_ms = self.now_ms + pod.leaving_ms
                pod.is_evicted, pod.ends_ms = True, min(gone_ms, pod.ends_ms or gone_ms)
        self.step("after arrange")

    def stop(self, run_id, deadline_ms):
        process = self.processes[run_id]
        if process.task == TaskReport():
            self.step("before stop")
            process.task = TaskReport(ended_ms=self.now_ms, signalled_ms=self.now_ms)
            self._schedule()
        super().stop(run_id, deadline_ms + self.wall_clock() - self.pools_clock())

    def create(self, pod):
        pod.created_ms = self.now_ms
        self.pods[pod.id] = pod
        self.all_pods.append(pod)
        self._schedule()

    def delete(self, pod):
        self._end(pod)
        self._schedule()

    def lose(self, process):
        super().lose(process)
        self._schedule()

    def set_node(self, name, state):
        """A node that is not Ready keeps its foreign pods, as far as anyone can tell."""
        self.deleted_nodes.discard(name)
        super().set_node(name, state)
        self._schedule()

    def delete_node(self, name):
        self.set_node(name, NodeState.DOWN)
        self.deleted_nodes.add(name)
        self.ever_deleted.add(name)
        for pod in [one for one in self.bound_pods if one.node == name]:
            self._end(pod)

    def news(self):
        return super().news(), self.bound_pods

    def next_event_ms(self):
        moments = [super().next_event_ms(), *self._unbound.values(), *self._fetching.values()]
        return min(filter(None, (*moments, *(one.ends_ms for one in self.pods.values()))), default=None)

    def catch_up(self):
        while (at_ms := self.next_event_ms()) is not None and at_ms <= self.wall_clock():
            self.now_ms = max(self.now_ms, at_ms)
            super().catch_up()
            for pod in [one for one in self.bound_pods if one.ends_ms and one.ends_ms <= self.now_ms]:
                self._end(pod)
            for process in self._due_among(self._fetching):
                self._start_command(process)
            for process in self._due_among(self._unbound):
                process.task = TaskReport(ended_ms=self.now_ms, lost=True, problem="it was not scheduled")
            self._schedule()
        self.now_ms = self.wall_clock()

    def _call(self, name):
        """As in the real engine, a failure ends the watch, and the next begins when it sees again."""
        try:
            if self.is_away:
                raise Unavailable("Kubernetes does not answer")
            self._interrupt(name)
        except Unavailable:
            self.is_blind = True
            raise

    def _accept(self, process):
        self._unbound[process.launch.run_id] = self.now_ms + _UNSCHEDULABLE_MS
        self._schedule()

    def _next_event(self, process):
        return None if process.task.started_ms is None else super()._next_event(process)

    def _due_among(self, moments_ms):
        due = [run_id for run_id, at_ms in moments_ms.items() if at_ms <= self.now_ms]
        for run_id in due:
            del moments_ms[run_id]
        return [self.processes[run_id] for run_id in due]

    def _end(self, pod):
        pod.ended_ms = self.now_ms
        del self.pods[pod.id]

    def _schedule(self):
        """The pool's pods go first, and preempt nothing."""
        for moments_ms in (self._unbound, self._fetching):
            for run_id in [one for one in moments_ms if self.history[one].task.ended_ms is not None]:
                del moments_ms[run_id]
        pending = [one for one in self.pods.values() if not one.node]
        if not (self._unbound or pending):
            return
        free = self._free_gpus()
        for run_id in list(self._unbound):
            wanted = Counter({one.node: len(one.gpus) for one in self.processes[run_id].launch.placements})
            if all(free.get(name, -1) >= gpus for name, gpus in wanted.items()):
                free.subtract(wanted)
                del self._unbound[run_id]
                self._fetching[run_id] = self.now_ms + self.dice.choice((0, 0, 0, 0, 1_500, 40_000))
        for pod in pending:
            names = [name for name, gpus in free.items() if gpus >= pod.gpus]
            if names := [name for name in names if pod.tolerates_all or name not in self.taints]:
                self._bind(pod, self.dice.choice(names))
                free[pod.node] -= pod.gpus

    def _free_gpus(self):
        """Of the nodes that take pods."""
        taken = Counter(
            node for one in self.live if one.launch.run_id not in self._unbound for node, _ in one.gpus
        )
        for pod in self.bound_pods:
            taken[pod.node] += pod.gpus
        ready = (one for one in self.nodes.values() if one.state is NodeState.READY)
        return Counter(
            {one.name: len(one.gpu_ids) - taken[one.name] for one in ready if one.name not in self.cordons}
        )

    def _bind(self, pod, node):
        pod.node, pod.bound_ms, pod.ends_ms = node, self.now_ms, pod.work_ms and self.now_ms + pod.work_ms
        pod.job = ForeignJob(
            id=pod.id,
            name=pod.title,
            unix_user="bob",
            account=pod.namespace,
            qos="",
            submitted_ms=whole_second(pod.created_ms),
            restarts=0,
            resistance=Resistance.SAVE_GUARANTEES,
            nodes=1,
            gpus=pod.gpus,
            gpu_type=None,
            millicpus=1000,
            memory_mib=1024,
            started_ms=whole_second(self.now_ms),
            placements=(Placement(node, (), 1000, 1024),),
            grace_ms=pod.grace_ms,
        )
        self.on_bind(pod)
