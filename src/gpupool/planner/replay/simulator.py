"""The event loop: after each moment's happenings the policy decides, and its plan is carried out."""

from collections import defaultdict
from heapq import heappop
from typing import NamedTuple

from gpupool.domain.node import Node
from gpupool.domain.units import WEEK_MS
from gpupool.planner.replay.agenda import Agenda
from gpupool.planner.replay.faults import fault_times_ms
from gpupool.planner.replay.jobs import JobRuns, Patience
from gpupool.planner.replay.replicas import Replicas
from gpupool.planner.replay.scenario import Scenario
from gpupool.policy.decide import decide
from gpupool.policy.demand import BLOCK, Demand, Phase
from gpupool.policy.plan import Evict, Hurry, Plan, Start
from gpupool.policy.rules import Rules, wanted_blocks
from gpupool.policy.state import PoolState

_NEVER_MS = 1 << 62


class Playback(NamedTuple):
    waits_ms: list[int]
    """Of each job: all its time in the queue."""
    stranded: int
    """Jobs and blocks that the pool is too small for, however long they wait."""
    stranded_jobs: list[int]
    last_end_ms: int
    evictions: int
    lost_gpu_ms: int
    replica_gpu_ms: int
    served: dict[str, float]
    """By service: the share of its load that ready replicas covered."""
    short_weeks: dict[str, set[int]]
    """By service: the weeks in which a replica was left without GPUs."""


def replay(scenario: Scenario, nodes: int, patience: Patience | None = None) -> Playback | None:
    """With `patience`, None as soon as it is spent or a service is short."""
    return _Simulation(scenario, nodes, patience).run()


class _Simulation:
    def __init__(self, scenario: Scenario, nodes: int, patience: Patience | None) -> None:
        self._scenario = scenario
        self._patience = patience
        self._agenda = agenda = Agenda()
        self._state = state = PoolState(Rules.of(scenario.pool))
        self._names = [f"n{node:06d}" for node in range(nodes)]
        gpus = scenario.node_gpus
        for node, name in enumerate(self._names):
            state.set_node(Node(name, scenario.gpu_type, ("",) * gpus, gpus, gpus))
            if scenario.node_mtbf_ms:
                for at_ms in fault_times_ms(node, scenario.node_mtbf_ms, scenario.length_ms):
                    agenda.add(at_ms, self._fail, node)
        self._jobs = JobRuns(scenario, state, agenda, patience)
        self._services = [
            Replicas(position, service, scenario.length_ms, state, agenda)
            for position, service in enumerate(scenario.services)
        ]
        self._short_weeks: defaultdict[str, set[int]] = defaultdict(set)

    def run(self) -> Playback | None:
        state, heap, jobs, patience = self._state, self._agenda.heap, self._jobs, self._patience
        for block in wanted_blocks(self._scenario.pool):
            state.enqueue(block)
        decide(state, 0)
        if patience is not None and state.queue.demands:
            return None
        submits_ms, asks = [*self._scenario.jobs.submit_ms, _NEVER_MS], self._scenario.jobs.asks
        job, revisit_ms, waiting = 0, _NEVER_MS, state.queue.demands
        while True:
            now_ms = min(submits_ms[job], heap[0][0] if heap else _NEVER_MS, revisit_ms)
            if now_ms == _NEVER_MS:
                return self._playback()
            while heap and heap[0][0] == now_ms:
                _, _, happening, about = heappop(heap)
                happening(now_ms, about)
            while submits_ms[job] == now_ms:
                state.enqueue(Demand(f"{job:09d}", asks[job], now_ms))
                job += 1
            revisit_ms = _NEVER_MS
            if waiting or state.claims:
                jobs.tell_of_checkpoints(now_ms)
                plan = decide(state, now_ms)
                if plan.steps:
                    self._carry_out(plan, now_ms)
                if plan.next_ms is not None:
                    revisit_ms = max(plan.next_ms, now_ms + 1)
                if waiting and self._services:
                    self._note_shortages(now_ms)
                if patience is not None and (patience.is_spent or self._short_weeks):
                    return None

    def _carry_out(self, plan: Plan, now_ms: int) -> None:
        # Replicas are of the highest priority, so only jobs are ever victims.
        for step in plan.steps:
            if type(step) is Start:
                demand = step.holding.demand
                if demand.ask.siblings is None:
                    self._jobs.start(demand.id, now_ms)
                elif demand.ask.priority != BLOCK:
                    self._service_of(demand.id).start(step.holding, now_ms)
            elif type(step) is Evict:
                self._jobs.evict(step.victim_id, step.deadline_ms, now_ms)
            elif type(step) is Hurry:
                self._jobs.evict(step.demand_id, step.deadline_ms, now_ms)

    def _fail(self, now_ms: int, node: int) -> None:
        """A spare takes its place at once, so the pool loses only what was running there."""
        state, name = self._state, self._names[node]
        blocks = (block for of_one in state.blocks.values() for block in of_one.values())
        for space in [state.nodes[name], *(block for block in blocks if block.node == name)]:
            for tenant in sorted(space.tenants):
                holding = state.holdings[tenant]
                if holding.phase is Phase.CLAIMED or holding.demand.ask.priority == BLOCK:
                    continue
                runs = self._service_of(tenant) if holding.demand.ask.siblings else self._jobs
                runs.crash(tenant, now_ms)

    def _service_of(self, replica: str) -> Replicas:
        return self._services[int(replica.partition("/")[0])]

    def _note_shortages(self, now_ms: int) -> None:
        for replicas in self._services:
            if replicas.is_short:
                self._short_weeks[replicas.service.name].add(now_ms // WEEK_MS)

    def _playback(self) -> Playback:
        jobs, services = self._jobs, self._services
        return Playback(
            jobs.waits_ms,
            len(self._state.queue.demands),
            [int(one.id) for one in self._state.queue.demands.values() if one.ask.siblings is None],
            jobs.last_end_ms,
            jobs.evictions,
            jobs.lost_gpu_ms,
            sum(one.gpu_ms for one in services),
            {one.service.name: one.served_ms / one.wanted_ms if one.wanted_ms else 1.0 for one in services},
            dict(self._short_weeks),
        )
