"""Puts the parts of telemetry together, for the control plane."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from heapq import nsmallest

from gpupool.control.access.rights import may_act_on
from gpupool.control.chore import Chore
from gpupool.control.pool import Pool
from gpupool.control.telemetry import troubles
from gpupool.control.telemetry.efficiency import efficiency_of
from gpupool.control.telemetry.idle_watch import IdleWatch
from gpupool.control.telemetry.intake import Intake
from gpupool.control.telemetry.settler import Settler
from gpupool.control.telemetry.strangers import StrangerWatch
from gpupool.control.telemetry.survey import Survey, count_states
from gpupool.domain.clusters.foreign_job import ForeignJob
from gpupool.domain.errors import Unavailable
from gpupool.domain.instants import to_datetime
from gpupool.domain.role import Caller, Role
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.views.pool import WorkloadDetail
from gpupool.domain.views.telemetry import GpuSnapshot, LiveGpu, notability

_SETTLE_EVERY_S = 60.0
_WATCH_EVERY_S = 1.0


class Telemetry:
    def __init__(self, pool: Pool, wake_loop: Callable[[], None]) -> None:
        self._pool = pool
        self._began_ms = pool.clock()
        self._strangers = StrangerWatch(pool)
        self.sink = Intake(pool, self._strangers.inspect)
        self.settler = Settler(pool, self.sink)
        self.idle = IdleWatch(pool, self.sink.latest, wake_loop)
        self._strangers.resume({node: clock.until_ms for node, clock in self.sink.clocks.items()})
        self._chores = (
            Chore("settling GPU readings", self.settler.keep_up, _SETTLE_EVERY_S),
            Chore("watching GPU readings", self.watch, _WATCH_EVERY_S),
        )

    def start(self) -> None:
        """Once the loop has caught up, so that the ledger knows what happened meanwhile."""
        if not self._pool.is_virtual:
            for chore in self._chores:
                chore.start()

    def close(self) -> None:
        for chore in self._chores:
            chore.close()

    def catch_up(self) -> None:
        # A full disk must not keep anybody from a report.
        with suppress(Unavailable):
            self.settler.settle()

    def watch(self) -> list[str]:
        self._strangers.close_unseen(self.sink.latest)
        self.idle.watch()
        return []

    def warnings(self) -> list[str]:
        nodes, now_ms = list(self._pool.nodes.values()), self._pool.clock()
        return [
            *troubles.breach_warnings(self._strangers.present.values()),
            *troubles.reading_warnings(
                nodes, self.sink.latest, self.sink.clocks, now_ms, now_ms - self._began_ms
            ),
            *(problem for chore in self._chores for problem in chore.problems),
        ]

    def survey(self) -> Survey:
        with self._pool.reading():
            return Survey(self._pool, self.sink.latest, self._strangers.present)

    def gpus(self, caller: Caller, only_idle: bool = False, limit: int | None = None) -> GpuSnapshot:
        """Past the limit, the most notable are listed: breaches, then those idle for longest."""
        self.sink.note_watcher()
        survey = self.survey()
        seats = survey.seats()
        wanted = listed = [seat for seat in seats if seat.state == "idle"] if only_idle else seats
        if limit is not None and len(wanted) > limit:
            listed = nsmallest(
                limit, wanted, key=lambda seat: notability(seat.state, seat.has_stranger, seat.idle_s)
            )
        watts = [seat.reading.power_w for seat in seats if seat.reading and seat.reading.power_w is not None]
        may_see = partial(_may_see, survey.spec, caller)
        return GpuSnapshot(
            time=to_datetime(survey.now_ms, survey.spec.zone),
            total=len(seats),
            states=count_states(seats),
            virtual=any(node.virtual for node in survey.nodes),
            power_w=sum(watts) if watts else None,
            metered_gpus=len(watts),
            gpus=[survey.view(seat, may_see) for seat in listed],
            left_out=len(wanted) - len(listed),
            warnings=self.warnings(),
        )

    def gpus_of(self, caller: Caller, node: str) -> list[LiveGpu]:
        self.sink.note_watcher()
        with self._pool.reading():
            survey = Survey(self._pool, self.sink.latest, self._strangers.present, only=node)
        return [survey.view(seat, partial(_may_see, survey.spec, caller)) for seat in survey.seats()]

    def complete(self, detail: WorkloadDetail, foreign: ForeignJob | None = None) -> WorkloadDetail:
        """With its efficiency and any warning. Call it outside the pool's lock."""
        with suppress(Unavailable):
            self.settler.settle_if_rested()
        return self.idle.with_warning(
            replace(detail, efficiency=efficiency_of(self._pool, detail.runs, foreign))
        )


def _may_see(spec: PoolSpec, caller: Caller, project: str | None) -> bool:
    """The processes on its GPUs."""
    return caller.role is Role.ADMIN if project is None else may_act_on(spec, caller, project)
