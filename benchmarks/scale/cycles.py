"""Times the loop's cycles after each kind of event, and the decision inside each."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from unittest import mock

from benchmarks.policy.busy_pool import TEAMS, ask_for, waiting_ask
from benchmarks.policy.events import GANG_GPUS
from benchmarks.scale import site
from benchmarks.scale.looped_pool import LoopedPool
from gpupool.control import scheduling
from gpupool.control.work import workloads
from gpupool.domain.priority import Priority
from gpupool.domain.units import SECOND_MS
from gpupool.policy.decide import decide
from gpupool.policy.plan import Evict, Plan
from gpupool.policy.state import PoolState

_SMALL_EVENTS_A_ROUND = 8


class Timing(NamedTuple):
    """Of the processor's time, but for the last."""

    decision_s: float
    cycle_s: float
    cycle_wall_s: float
    evictions: int


class Stopwatch:
    def __init__(self, looped: LoopedPool) -> None:
        self.timings: defaultdict[str, list[Timing]] = defaultdict(list)
        self._looped = looped

    def play_round(self, number: int) -> None:
        self._time(self._events(number))

    def play_round_on_cluster(self) -> None:
        self._time(self._events_on_cluster())

    def _time(self, events: Iterator[str]) -> None:
        for event in events:
            self._looped.now_ms += SECOND_MS
            self.timings[event].append(self._cycle())

    def _events(self, number: int) -> Iterator[str]:
        """Each is named once it has happened. Every cycle of the story is timed."""
        looped = self._looped
        pool, engine, chance = looped.pool, looped.engine, looped.chance
        for _ in range(_SMALL_EVENTS_A_ROUND):
            yield "nothing"
            looped.submit([site.job(chance, waiting_ask(chance))])
            yield "a job arrives"
            yield from self._aftermath()
            engine.finish(chance.choice(sorted(run.id for run in pool.runs.values() if not run.secret)))
            yield "a job ends"
            yield from self._aftermath()
        (gang,) = looped.submit(
            [site.job(chance, ask_for(TEAMS[number % 6], Priority.SERVING.level, GANG_GPUS))]
        )
        yield f"a {GANG_GPUS}-GPU gang arrives"
        yield from self._aftermath()
        assert pool.run_for(gang.id), "the gang has not started"
        with pool.changing():
            workloads.stop(pool, pool.workloads[gang.id], site.OWNER)
        yield "others"
        engine.finish(pool.runs_of(gang.id)[0].id)
        yield "the gang ends"
        yield from self._aftermath()

    def _events_on_cluster(self) -> Iterator[str]:
        looped = self._looped
        for _ in range(_SMALL_EVENTS_A_ROUND // 2):
            looped.submit([site.job(looped.chance, waiting_ask(looped.chance))])
            yield "on a cluster: a job arrives"
            yield "on a cluster: it is in the queue"

    def _aftermath(self) -> Iterator[str]:
        engine = self._looped.engine
        while engine.stopping or not self._looped.pool.state.is_settled:
            if engine.stopping:
                # A third at a time, so that decisions are also made while most are still leaving.
                for run_id in engine.stopping[::3]:
                    engine.finish(run_id)
                yield "victims leave"
            else:
                yield "others"

    def _cycle(self) -> Timing:
        decisions: list[tuple[float, Plan]] = []

        def timed_decide(state: PoolState, now_ms: int) -> Plan:
            began_s = time.thread_time()
            plan = decide(state, now_ms)
            decisions.append((time.thread_time() - began_s, plan))
            return plan

        with mock.patch.object(scheduling, "decide", timed_decide):
            began_s, wall_s = time.thread_time(), time.perf_counter()
            self._looped.loop.cycle()
            cycle_s, wall_s = time.thread_time() - began_s, time.perf_counter() - wall_s
        ((decision_s, plan),) = decisions
        return Timing(decision_s, cycle_s, wall_s, sum(isinstance(step, Evict) for step in plan.steps))
