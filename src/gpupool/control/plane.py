"""The control plane's requests: each takes a caller whose role has been checked, and checks their project."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from gpupool.control import policy_change
from gpupool.control.access.rights import may_act_on, require_project
from gpupool.control.bursts import Bursts
from gpupool.control.clusters import stewarding
from gpupool.control.clusters.bookkeeper import Bookkeeper
from gpupool.control.endpoints import last_lines
from gpupool.control.flows import array_logs
from gpupool.control.group_commit import GroupCommit
from gpupool.control.pool import Pool
from gpupool.control.routing import Gateway, publish_routes
from gpupool.control.telemetry.service import Telemetry
from gpupool.control.traffic.service import Traffic
from gpupool.control.views import logs
from gpupool.control.views.forecast import Forecast
from gpupool.control.views.foreign_views import foreign_detail, foreign_info
from gpupool.control.views.workload_views import workload_detail, workload_info
from gpupool.control.work import admission, restarts, workloads
from gpupool.domain.clusters.finding import Finding
from gpupool.domain.errors import Conflict, Forbidden, PoolError
from gpupool.domain.instants import to_datetime
from gpupool.domain.role import Caller, Role
from gpupool.domain.specs.parsing import Spec
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.views.pool import Applied, ClusterChange, EventInfo, LogPage, WorkloadDetail, WorkloadInfo
from gpupool.domain.workload import Workload
from gpupool.engines.protocol import Cluster, Engine
from gpupool.policy.reasons import Worded

_Info = TypeVar("_Info", bound=WorkloadInfo)
_Listed = TypeVar("_Listed")
_Submission = tuple[Caller, JobSpec, Mapping[str, str]]

_GATEWAY_TIMEOUT_S = 10.0
_BOOKS_TIMEOUT_S = 20.0
_DESCRIBED_AT_ONCE = 500


class ControlPlane:
    def __init__(
        self,
        pool: Pool,
        engine: Engine,
        gateway: Gateway,
        settle: Callable[[], None],
        books: Bookkeeper | None = None,
        wake: Callable[[], None] | None = None,
    ) -> None:
        """`settle` lets the loop act on a change before it is answered. `books` are a cluster's.

        With `wake`, which does not wait for the loop, nor does a burst of submissions.
        """
        self.books = books
        self.pool = pool
        self.engine = engine
        self.gateway = gateway
        self.settle = settle
        self._submissions = GroupCommit(self._submit_together)
        self._follow_submission = Bursts(settle, wake).follow_submission if wake else settle
        self.forecast = Forecast(pool)
        self.telemetry = Telemetry(pool, settle)
        self.traffic = Traffic(pool, lambda: gateway.loads() is not None)

    def submit(self, caller: Caller, spec: JobSpec, inherited_env: Mapping[str, str]) -> WorkloadInfo:
        outcomes, place = self._submissions.join((caller, spec, inherited_env))
        if isinstance(job := outcomes[place], PoolError):
            raise job
        self._follow_submission()
        return self._info(caller, job.id)

    def _submit_together(self, submissions: list[_Submission]) -> list[Workload | PoolError]:
        """One that is refused has changed nothing, and keeps no other out."""
        pool, owner = self.pool, self.engine.info.owner
        outcomes: list[Workload | PoolError] = []
        with pool.changing():
            for submission in submissions:
                try:
                    outcomes.append(workloads.submit(pool, admission.admit(pool, *submission, owner)))
                except PoolError as refusal:
                    outcomes.append(refusal)
        return outcomes

    def apply(
        self,
        caller: Caller,
        spec: Spec,
        inherited_env: Mapping[str, str],
        again: bool = False,
        dry_run: bool = False,
        expected: Collection[str] = (),
    ) -> Applied:
        if isinstance(spec, PoolSpec):
            return self._apply_policy(caller, spec, dry_run)
        pool, owner = self.pool, self.engine.info.owner
        with pool.changing():
            wanted = admission.admit(pool, caller, spec, inherited_env, owner)
            action, workload = workloads.apply(pool, wanted, again, dry_run, expected)
            warnings = workloads.warnings(pool, workload, wanted)
        info = None if dry_run and action == "created" else self._settled(caller, workload.id)
        return Applied(
            kind=spec.kind,
            name=workload.name,
            action=action,
            dry_run=dry_run,
            workload=info,
            warnings=warnings,
        )

    def _apply_policy(self, caller: Caller, spec: PoolSpec, dry_run: bool) -> Applied:
        if caller.role is not Role.ADMIN:
            raise Forbidden("only an admin may change the pool's policy")
        pool, engine = self.pool, self.engine.info
        policy_change.check_unix_users(spec, engine, self.engine.check_user)
        if self.engine.cluster:
            self.engine.cluster.check_names(spec)
        with pool.changing():
            spec = policy_change.with_kept_settings(pool, spec, engine)
            warnings = policy_change.check(pool, spec, engine)
            action = "unchanged" if spec.document() == pool.spec.document() else "updated"
            if action == "updated" and not dry_run:
                policy_change.put_in_force(pool, spec, caller.user)
        self.settle()
        return Applied(
            kind="pool", name=spec.name, action=action, dry_run=dry_run, workload=None, warnings=warnings
        )

    def stop(self, caller: Caller, reference: str, project: str | None = None) -> WorkloadInfo:
        def stop(pool: Pool, caller: Caller, workload: Workload) -> None:
            workloads.stop(pool, workload, caller.user)

        return self._change(stop, caller, reference, project)

    def restart(self, caller: Caller, reference: str, project: str | None = None) -> WorkloadInfo:
        return self._change(restarts.restart, caller, reference, project)

    def roll_back(self, caller: Caller, reference: str, project: str | None = None) -> WorkloadInfo:
        return self._change(restarts.roll_back, caller, reference, project)

    def _change(
        self,
        change: Callable[[Pool, Caller, Workload], None],
        caller: Caller,
        reference: str,
        project: str | None,
    ) -> WorkloadInfo:
        pool = self.pool
        with pool.changing():
            workload = workloads.find(pool, caller, reference, project)
            require_project(pool.spec, caller, workload.project)
            change(pool, caller, workload)
        return self._settled(caller, workload.id)

    def stop_all(self, caller: Caller) -> None:
        with self.pool.changing():
            for workload in [one for one in self.pool.workloads.values() if one.array_id is None]:
                workloads.stop(self.pool, workload, caller.user)
        self.settle()

    def workloads(self, ended: int = 0, project: str | None = None) -> list[WorkloadInfo]:
        """The live ones, and this many of those that ended last, oldest first."""
        pool = self.pool
        with pool.reading():
            foreigners = [one for one in pool.foreign.values() if project in (None, one.owner.project)]
            if not foreigners:
                workloads.check_project_is_known(pool, project)
            live = [one for one in pool.workloads.values() if project in (None, one.project)]
            past = pool.store.ended_workloads(ended, project) if ended else []
        # Each as it is once its turn has come.
        worded: Worded = {}
        infos = [
            *self._described(live, lambda one: workload_info(pool, pool.any_workload(one.id) or one, worded)),
            *self._described(past, partial(workload_info, pool)),
            *self._described(
                foreigners, lambda one: foreign_info(pool, pool.foreign.get(one.job.id, one), worded)
            ),
        ]
        return sorted(infos, key=lambda info: info.submitted_at.timestamp())

    def _described(
        self, listed: Sequence[_Listed], describe: Callable[[_Listed], WorkloadInfo]
    ) -> Iterator[WorkloadInfo]:
        """A few at a time, so that a long list does not hold up the loop."""
        for first in range(0, len(listed), _DESCRIBED_AT_ONCE):
            with self.pool.reading():
                infos = list(map(describe, listed[first : first + _DESCRIBED_AT_ONCE]))
            yield from map(self.annotated, infos)

    def show(self, caller: Caller, reference: str, project: str | None = None) -> WorkloadDetail:
        pool, troubled = self.pool, None
        with pool.reading():
            if foreigner := workloads.find_foreign(pool, reference):
                detail = foreign_detail(pool, foreigner)
            else:
                workload = workloads.find(pool, caller, reference, project)
                is_own = may_act_on(pool.spec, caller, workload.project)
                detail = workload_detail(pool, workload, self.gateway.loads(), with_spec=is_own)
                troubled = last_lines.troubled_run(pool, workload) if is_own else None
        if detail.id in pool.endpoint_ids:
            detail = replace(detail, traffic=self.traffic.info(detail.id))
        if troubled:
            detail = replace(detail, log_tail=last_lines.read_tail(self.engine, workload, troubled))
        return self.forecast.added_to(self.telemetry.complete(detail, foreigner.job if foreigner else None))

    def logs(
        self,
        caller: Caller,
        reference: str,
        project: str | None,
        cursor: str | None,
        choice: logs.LogChoice = logs.EVERYTHING,
    ) -> LogPage:
        pool = self.pool
        with pool.reading():
            workload = workloads.find(pool, caller, reference, project)
            require_project(pool.spec, caller, workload.project)
            place = logs.Cursor.parse(None if workload.indices else cursor)
            info, runs = workload_info(pool, workload), pool.store.runs_of(workload.id, place.first_open)
        if workload.indices:
            chunks, following, more = array_logs.read_page(pool, self.engine, workload, cursor, choice)
        else:
            runs = choice.runs_among(workload, runs)
            if not cursor:
                choice.check_node(workload, runs)
            chunks, more = logs.read_page(self.engine, workload, runs, place, choice)
            following = str(place)
        return LogPage(chunks=chunks, cursor=following, more=more, workload=self.annotated(info))

    def annotated(self, info: _Info) -> _Info:
        """With what takes no lock: a warning of idleness, or when it may start."""
        return self.forecast.added_to(self.telemetry.idle.with_warning(info))

    def events(self, after: int | None, limit: int, workload_id: str | None = None) -> list[EventInfo]:
        return [
            EventInfo(
                id=event.id,
                time=to_datetime(event.at_ms, self.pool.spec.zone),
                kind=event.kind,
                actor=event.actor,
                subject=event.subject,
                message=event.message,
                workload_id=event.workload_id,
            )
            for event in self.pool.store.events(after, limit, workload_id)
        ]

    def catch_up_books(self) -> list[str]:
        """Returns why a cluster's accounting could not be read."""
        if self.books is not None:
            self.books.history.ask(_BOOKS_TIMEOUT_S)
        self.telemetry.catch_up()
        return [] if self.books is None else self.books.history.problems

    def inspect_cluster(self) -> list[Finding]:
        return self._cluster()[0].inspect()

    def manage_cluster(self, caller: Caller, partitions: Sequence[str], dry_run: bool) -> ClusterChange:
        change = stewarding.manage(self.pool, *self._cluster(), caller.user, partitions, dry_run)
        self.settle()
        return change

    def leave_cluster(self, caller: Caller, dry_run: bool) -> ClusterChange:
        cluster, books = self._cluster()
        return stewarding.leave(self.pool, cluster, books, self.settle, caller.user, dry_run)

    def _cluster(self) -> tuple[Cluster, Bookkeeper]:
        if self.engine.cluster is None or self.books is None:
            raise Conflict(
                "this pool runs on one machine. `gpupool cluster join`, in another GPUPOOL_HOME, joins Slurm"
            )
        return self.engine.cluster, self.books

    def tell_gateway(self) -> bool:
        """Without waiting for a cycle, which needs the engine. True once the gateway has the routes."""
        publish_routes(self.pool, self.gateway)
        return self.gateway.wait_applied(_GATEWAY_TIMEOUT_S)

    def _settled(self, caller: Caller, workload_id: str) -> WorkloadInfo:
        self.settle()
        return self._info(caller, workload_id)

    def _info(self, caller: Caller, workload_id: str) -> WorkloadInfo:
        with self.pool.reading():
            return workload_info(self.pool, workloads.find(self.pool, caller, workload_id))
