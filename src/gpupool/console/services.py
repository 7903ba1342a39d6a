"""What pages are given to work with."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Protocol, TypeVar

import anyio
import anyio.to_thread

from gpupool.api.services import Process
from gpupool.console.live.glances import Glances
from gpupool.console.live.reckoner import Reckoner
from gpupool.console.live.streams import Streams
from gpupool.console.oidc import SignOn
from gpupool.console.pictures.colours import ProjectColours
from gpupool.console.plans.runner import PlanRunner
from gpupool.console.plans.shelf import Shelf
from gpupool.console.relay import Relay
from gpupool.control.books import accounting
from gpupool.control.plane import ControlPlane
from gpupool.control.views.pool_views import pool_status
from gpupool.domain.views.pool import PoolStatus
from gpupool.gateway.process import RunningGateway

_Report = TypeVar("_Report")

_REPORT_LIFE_S = 1.0
_CLUSTER_REPORT_LIFE_S = 30.0
"""Each one asks the cluster's accounting."""


class Host(Process, Protocol):
    """The process that the console is served by."""

    def own_gateway(self) -> RunningGateway: ...

    def wait_for_lull(self) -> None:
        """Returns once the control loop is between two cycles, or soon."""

    def is_closing(self) -> bool: ...


class Console:
    def __init__(self, plane: ControlPlane, host: Host, plans: Path, patience_s: float = 0.4) -> None:
        """A page waits `patience_s` for a report, and then comes without it until that is there."""
        self.plane = plane
        self.pool = plane.pool
        self.host = host
        self.patience_s = patience_s
        self.glances = Glances()
        self.streams = Streams(self.glances, host.wait_for_lull, host.is_closing)
        self.colours = ProjectColours()
        self.sign_on = SignOn(plane.pool)
        self.relay = Relay(plane, host.own_gateway)
        self.shelf = Shelf(plans, plane.pool.clock)
        self.planner = PlanRunner(self.shelf, lambda: accounting.export(plane.pool, plane.catch_up_books()))
        self._reckoner = Reckoner(host.wait_for_lull)
        self._downloading = anyio.CapacityLimiter(1)

    def close(self) -> None:
        self.planner.close()
        self._reckoner.close()

    def status(self) -> PoolStatus:
        def look() -> PoolStatus:
            where, warnings = self.host.whereabouts(), self.host.warnings()
            with self.pool.reading():
                return pool_status(self.pool, self.plane.engine.info, where, warnings)

        return self.glances.at("status", look)

    def report(self, key: Hashable, make: Callable[[], _Report], wait_s: float) -> _Report | None:
        life_s = _CLUSTER_REPORT_LIFE_S if self.pool.is_on_cluster else _REPORT_LIFE_S
        return self._reckoner.result(key, self.pool.spec, make, life_s, wait_s)

    async def download(self, make: Callable[[], _Report]) -> _Report:
        """One at a time, and those that wait hold no thread."""
        return await self.streams.in_turn(self._downloading, make)
