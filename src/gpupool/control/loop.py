"""One cycle of the control loop: observe, decide, record, act."""

from collections.abc import Mapping

from gpupool.control import nodes, runs, scheduling, waiting
from gpupool.control.pool import Pool
from gpupool.control.replicas import ReplicaKeeper
from gpupool.control.routing import Gateway, publish_routes
from gpupool.domain.errors import Unavailable
from gpupool.domain.report import RunReport
from gpupool.domain.run import Run
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.units import MINUTE_MS, SECOND_MS
from gpupool.engines.protocol import Engine, Launch, Observation, Service

MARK_EVERY_MS = MINUTE_MS
RETRY_AFTER_MS = SECOND_MS


class ControlLoop:
    """Any step can be cut short by a crash: the next cycle works out again what is left to do."""

    def __init__(self, pool: Pool, engine: Engine, gateway: Gateway) -> None:
        self._pool = pool
        self._engine = engine
        self._gateway = gateway
        self._keeper = ReplicaKeeper()
        self._sent_deadlines: dict[str, int] = {}
        self._watching_since_ms: int | None = None

    def cycle(self, is_last: bool = False) -> int | None:
        """Returns when the passing of time alone calls for the next one."""
        pool = self._pool
        try:
            due_ms = self._cycle(is_last)
        except Unavailable as error:
            pool.engine_problem = error.message
            return pool.now_ms + RETRY_AFTER_MS
        pool.engine_problem = None
        return due_ms

    def catch_up(self) -> None:
        """Takes in what happened, and decides nothing."""
        observation = self._engine.observe()
        with self._pool.changing():
            self._take(observation)
            self._mark(observation)

    def _take(self, observation: Observation) -> None:
        runs.take_reports(self._pool, observation.runs)
        nodes.take_nodes(self._pool, observation)

    def _mark(self, observation: Observation) -> None:
        self._pool.save_observed(max(self._pool.now_ms, observation.watching_since_ms))

    def _cycle(self, is_last: bool) -> int | None:
        pool = self._pool
        observation = self._engine.observe()
        is_new_watch = observation.watching_since_ms != self._watching_since_ms
        with pool.changing():
            self._take(observation)
            if is_new_watch:
                runs.restore_grace(pool)
                self._sent_deadlines = {}
            due = [self._keeper.keep(pool, self._gateway.loads()), waiting.end_pauses(pool)]
            due.append(scheduling.schedule(pool))
            if pool.has_changes or is_last or pool.now_ms - (pool.observed_ms or 0) >= MARK_EVERY_MS:
                self._mark(observation)
            absent = [run for run in pool.runs.values() if run.id not in observation.runs]
            launches = [self._launch_of(run) for run in absent if run.stop_cause is None]
            if len(launches) < len(absent):
                due.append(pool.now_ms)
            deadlines = self._deadlines(observation.runs)
            finished = [
                one for one, report in observation.runs.items() if one not in pool.runs and report.ended
            ]
        self._watching_since_ms = observation.watching_since_ms
        publish_routes(pool, self._gateway)
        self._act(launches, deadlines, finished)
        return min((at_ms for at_ms in due if at_ms is not None), default=None)

    def _deadlines(self, reports: Mapping[str, RunReport]) -> dict[str, int]:
        """A run that the record does not know, as after restoring an old database, must go at once."""
        deadlines = {}
        for run_id, report in reports.items():
            run = self._pool.runs.get(run_id)
            deadline_ms = (
                self._sent_deadlines.get(run_id, self._pool.now_ms) if run is None else run.deadline_ms
            )
            if deadline_ms is not None and not report.ended:
                deadlines[run_id] = deadline_ms
        return deadlines

    def _act(self, launches: list[Launch], deadlines: dict[str, int], finished: list[str]) -> None:
        for run_id, deadline_ms in deadlines.items():
            if self._sent_deadlines.get(run_id) != deadline_ms:
                self._engine.stop(run_id, deadline_ms)
        self._sent_deadlines = deadlines
        for launch in launches:
            self._engine.start(launch)
        for run_id in finished:
            self._engine.forget(run_id)

    def _launch_of(self, run: Run) -> Launch:
        workload = self._pool.workloads[run.workload_id]
        spec = workload.spec
        if isinstance(spec, JobSpec):
            restarts, time_limit_ms, service = run.attempt - 1, spec.time_limit_ms, None
        else:
            restarts, time_limit_ms = 0, None
            service = Service(spec.ready, spec.ready_timeout_ms, spec.drain_timeout_ms, run.secret)
        return Launch(
            run_id=run.id,
            workload_id=workload.id,
            name=workload.name,
            unix_user=workload.unix_user,
            command=spec.argv,
            workdir=spec.workdir,
            env={**workload.inherited_env, **spec.env},
            placements=run.placements,
            restarts=restarts,
            grace_ms=spec.grace_ms,
            time_limit_ms=time_limit_ms,
            service=service,
        )
