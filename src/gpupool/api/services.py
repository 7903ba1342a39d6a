"""What routes are given to work with."""

from typing import Annotated, Protocol

from fastapi import Depends, Request

from gpupool.control.plane import ControlPlane
from gpupool.control.remote.service import Remote
from gpupool.control.views.pool_views import Whereabouts
from gpupool.domain.role import Caller
from gpupool.domain.wire.agent_credential import AgentContact


class Process(Protocol):
    """The process that the API is served by."""

    remote: Remote

    def whereabouts(self) -> Whereabouts: ...

    def warnings(self) -> list[str]: ...

    def agent_contact(self) -> AgentContact | None:
        """None in a pool that takes no agents."""

    def gateway_contact(self) -> AgentContact:
        """Opens the port for further gateways, unless it is open."""

    def shut_down(self, caller: Caller, stop_work: bool) -> None:
        """Returns at once. The process ends afterwards."""


async def _plane(request: Request) -> ControlPlane:
    plane: ControlPlane = request.app.state.plane
    return plane


async def _process(request: Request) -> Process:
    process: Process = request.app.state.process
    return process


Plane = Annotated[ControlPlane, Depends(_plane)]
ThisProcess = Annotated[Process, Depends(_process)]
