"""One cycle of the control loop: observe, decide, record, act."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from gpupool.control import blocks, nodes, scheduling
from gpupool.control.clusters import claims, foreign, pods, tickets
from gpupool.control.clusters.pod_hours import PodHours
from gpupool.control.endpoints.keeper import ReplicaKeeper
from gpupool.control.flows import arrays, dependencies
from gpupool.control.pool import Pool
from gpupool.control.repair import appearance, sittings
from gpupool.control.repair.service import Repairs
from gpupool.control.routing import Gateway, publish_routes
from gpupool.control.work import launches, runs, waiting
from gpupool.domain.clusters.foreign_job import ForeignJob
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.errors import Unavailable
from gpupool.domain.report import RunReport
from gpupool.domain.units import MINUTE_MS, SECOND_MS
from gpupool.engines.protocol import Arrangement, Engine, Launch, NodeOrder, Observation, Orchestrator, Pin

MARK_EVERY_MS = MINUTE_MS
RETRY_AFTER_MS = SECOND_MS
MOST_LAUNCHES_A_CYCLE = 32
"""So that a burst of submissions holds up no eviction."""
_NEXT_LAUNCHES_MS = 10
_SUBMIT_PAUSE_MS = 20 * SECOND_MS


class _Actions(NamedTuple):
    launches: list[Launch]
    deadlines: dict[str, int]
    finished: list[str]
    pins: list[Pin]
    victims: list[ForeignJob]
    orders: list[NodeOrder]
    arrangement: Arrangement | None


class ControlLoop:
    """Any step can be cut short by a crash: the next cycle works out again what is left to do."""

    def __init__(
        self,
        pool: Pool,
        engine: Engine,
        gateway: Gateway,
        on_decided: Callable[[], None] = lambda: None,
        repairs: Repairs | None = None,
    ) -> None:
        self._pool = pool
        self._engine = engine
        self._orchestrator = engine if isinstance(engine, Orchestrator) else None
        self._pod_hours = PodHours(pool)
        self._gateway = gateway
        self._on_decided = on_decided
        self._keeper = ReplicaKeeper()
        self._repairs = repairs or Repairs(pool, engine)
        self._sent_deadlines: dict[str, int] = {}
        self._watching_since_ms: int | None = None
        self._submit_after_ms = 0
        self._tried_ms: dict[str, int] = {}

    def cycle(self, is_last: bool = False) -> int | None:
        """Returns when the passing of time alone calls for the next one."""
        pool = self._pool
        try:
            due_ms = self._cycle(is_last)
        except Unavailable as error:
            pool.engine_problem = error.message
            return pool.clock() + RETRY_AFTER_MS
        pool.engine_problem = None
        return due_ms

    def catch_up(self) -> None:
        """Takes in what happened, and decides nothing."""
        observation = self._observe()
        with self._pool.changing():
            self._take(observation)
            self._mark(observation)

    def _observe(self) -> Observation:
        if cluster := self._engine.cluster:
            cluster.steward(Stewardship() if self._pool.is_winding_down else self._pool.stewardship)
        if self._orchestrator:
            self._orchestrator.configure(self._pool.spec.kubernetes)
        return self._engine.observe()

    def _take(self, observation: Observation) -> None:
        """All that has left before all that has come, which may have the same GPUs."""
        pool = self._pool
        pool.silent_nodes, pool.engine_warnings = observation.silent_nodes, observation.warnings
        if self._orchestrator:
            pool.engine_has_work = self._orchestrator.has_traces()
            self._take_pods(observation)
            return
        pool.engine_has_work = bool(observation.runs)
        foreign.take_departures(pool, observation.foreign)
        blocks.take_departures(pool, observation.runs)
        runs.take_reports(pool, observation.runs)
        nodes.take_nodes(pool, observation)
        if self._engine.cluster:
            blocks.give_up_useless(pool)
            tickets.take_tickets(pool, observation.runs)
            foreign.take_arrivals(pool, observation.foreign)

    def _take_pods(self, observation: Observation) -> None:
        pool, last_look_ms = self._pool, self._pool.observed_ms
        reports = self._pod_hours.preview(observation.runs)
        pods.take_departures(pool, observation.foreign)
        runs.take_reports(pool, reports)
        nodes.take_nodes(pool, observation)
        blocks.give_up_useless(pool)
        pods.take_arrivals(pool, observation.foreign)
        self._pod_hours.record(observation.watching_since_ms, last_look_ms)

    def _mark(self, observation: Observation) -> None:
        self._pool.save_observed(max(self._pool.now_ms, observation.watching_since_ms))

    def _cycle(self, is_last: bool) -> int | None:
        pool = self._pool
        observation = self._observe()
        is_new_watch = observation.watching_since_ms != self._watching_since_ms
        with pool.changing():
            node_round = self._repairs.begin(observation)
            self._take(observation)
            if is_new_watch:
                runs.restore_grace(pool)
                self._sent_deadlines, self._submit_after_ms = {}, 0
            due = [self._repairs.advance(node_round), *self._decide()]
            launches.fail_unlaunchable(pool, observation.runs)
            if pool.has_changes or is_last or pool.now_ms - (pool.observed_ms or 0) >= MARK_EVERY_MS:
                self._mark(observation)
            actions = self._actions(observation.runs)
            if self._submit_after_ms > pool.now_ms:
                due.append(self._submit_after_ms)
            if any(run.stop_cause and run.id not in observation.runs for run in pool.runs.values()):
                due.append(pool.now_ms)
            if (
                len(actions.launches) == MOST_LAUNCHES_A_CYCLE
                and actions.launches[-1].run_id not in self._tried_ms
            ):
                due.append(pool.now_ms + _NEXT_LAUNCHES_MS)
            self._note_tried(actions.launches)
        self._watching_since_ms = observation.watching_since_ms
        publish_routes(pool, self._gateway)
        self._on_decided()
        self._act(actions)
        return min((at_ms for at_ms in due if at_ms is not None), default=None)

    def _decide(self) -> list[int | None]:
        pool = self._pool
        pool.replica_health = self._gateway.health()
        due = [self._keeper.keep(pool, self._gateway.loads()), waiting.end_pauses(pool)]
        due += arrays.advance(pool), dependencies.advance(pool)
        if self._engine.cluster is None:
            return [*due, scheduling.schedule(pool), self._keeper.note_verdicts(pool)]
        tickets.qualify(pool)
        due += [scheduling.schedule(pool), self._keeper.note_verdicts(pool)]
        tickets.issue(pool)
        claims.choose_vettings(pool)
        return [*due, claims.next_retry_ms(pool)]

    def _actions(self, reports: Mapping[str, RunReport]) -> _Actions:
        pool = self._pool
        known = {
            *pool.runs,
            *tickets.standing_ids(pool),
            *blocks.holder_ids(pool),
            *sittings.wanted_ids(pool),
        }
        is_cluster = self._engine.cluster is not None
        may_submit = pool.now_ms >= self._submit_after_ms
        wanted = chain(sittings.launches(pool, reports), launches.due(pool, reports))
        due = (launch for launch in wanted if may_submit or launch.wish is None)
        return _Actions(
            self._next_launches(due) if is_cluster else list(due),
            self._deadlines(reports, known),
            [one for one, report in reports.items() if one not in known and report.ended],
            claims.pins(pool) if is_cluster else [],
            foreign.victims(pool),
            appearance.orders(pool) if is_cluster else [],
            pods.arrangement(pool) if self._orchestrator else None,
        )

    def _next_launches(self, due: Iterable[Launch]) -> list[Launch]:
        """Jobs that the engine put off, as for want of an account, must not keep the rest from their turn."""
        first: list[Launch] = []
        put_off: list[Launch] = []
        for launch in due:
            (put_off if _is_job(launch) and launch.run_id in self._tried_ms else first).append(launch)
            if len(first) == MOST_LAUNCHES_A_CYCLE:
                return first
        put_off.sort(key=lambda launch: self._tried_ms[launch.run_id])
        return [*first, *put_off][:MOST_LAUNCHES_A_CYCLE]

    def _note_tried(self, tried: list[Launch]) -> None:
        queued = {ticket.id for ticket in self._pool.tickets.values()}
        times_ms = self._tried_ms | {launch.run_id: self._pool.now_ms for launch in tried}
        self._tried_ms = {run_id: at_ms for run_id, at_ms in times_ms.items() if run_id in queued}

    def _deadlines(self, reports: Mapping[str, RunReport], known: Collection[str]) -> dict[str, int]:
        """What the record does not know, or no longer wants, must go at once."""
        deadlines = {}
        for run_id, report in reports.items():
            if run := self._pool.runs.get(run_id):
                deadline_ms = run.deadline_ms
            else:
                deadline_ms = None if run_id in known else self._sent_deadlines.get(run_id, self._pool.now_ms)
            if deadline_ms is not None and not report.ended:
                deadlines[run_id] = deadline_ms
        return deadlines

    def _act(self, actions: _Actions) -> None:
        """Newcomers are queued, pinned and fenced in before any victim is touched."""
        engine, cluster = self._engine, self._engine.cluster
        if cluster:
            cluster.order(actions.orders)
        if self._orchestrator and actions.arrangement:
            self._orchestrator.arrange(actions.arrangement)
        self._repairs.act()
        self._start(actions.launches)
        # A victim lets go of its GPUs here, and a moment later its fence is lifted.
        for run_id in actions.finished:
            engine.forget(run_id)
        if cluster:
            cluster.pin(actions.pins)
        for run_id, deadline_ms in actions.deadlines.items():
            if self._sent_deadlines.get(run_id) != deadline_ms:
                engine.stop(run_id, deadline_ms)
        self._sent_deadlines = actions.deadlines
        if cluster and actions.victims:
            cluster.evict(actions.victims)

    def _start(self, due: list[Launch]) -> None:
        """A cluster that takes no more jobs must not hold up all else, at this cycle or at every one."""
        pool = self._pool
        try:
            for launch in due:
                self._engine.start(launch)
        except Unavailable as error:
            if self._engine.cluster is None:
                raise
            self._submit_after_ms = pool.clock() + _SUBMIT_PAUSE_MS
            pool.submit_problem = (
                f"the cluster takes no new jobs, as when it is at its MaxJobCount: {error.message}"
            )
        if pool.now_ms >= self._submit_after_ms:
            pool.submit_problem = None


def _is_job(launch: Launch) -> bool:
    return launch.service is None and launch.wish is not None and launch.wish.holds is None
