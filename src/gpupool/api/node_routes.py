"""Routes for one node: its health, and what an admin does to it."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from gpupool.api.access import Admin, Anyone
from gpupool.api.services import Plane
from gpupool.control.plane import ControlPlane
from gpupool.control.pool import Pool
from gpupool.control.repair import commands
from gpupool.control.repair.views import node_detail
from gpupool.control.views.pool_views import node_infos
from gpupool.domain.health.acceptance import Depth
from gpupool.domain.health.rule import Action, Urgency
from gpupool.domain.printable import printable
from gpupool.domain.views.nodes import NodeDetail

router = APIRouter(tags=["nodes"])


class Leaving(BaseModel):
    model_config = ConfigDict(extra="forbid")

    when: Annotated[Urgency, Field(description="How soon work leaves the node.")] = "when-idle"


class DrainRequest(Leaving):
    reason: str = Field("", max_length=200)


class ExamRequest(Leaving):
    depth: Depth = "standard"


@router.get("/nodes/{name}")
def node(_: Anyone, plane: Plane, name: str) -> NodeDetail:
    with plane.pool.reading():
        commands.find(plane.pool, name)
        return node_detail(plane.pool, node_infos(plane.pool, [name])[0])


@router.post("/nodes/{name}/drain")
def drain_node(caller: Admin, plane: Plane, name: str, request: DrainRequest) -> NodeDetail:
    """It stays out of service, and is not repaired, until it is resumed."""
    reason = printable(request.reason)
    _change(plane, lambda pool: commands.drain(pool, name, caller.user, reason, request.when))
    return node(caller, plane, name)


@router.post("/nodes/{name}/resume")
def resume_node(caller: Admin, plane: Plane, name: str) -> NodeDetail:
    """Ends a drain or a repair of the pool's own, without a test."""
    _change(plane, lambda pool: commands.resume(pool, name, caller.user))
    return node(caller, plane, name)


@router.post("/nodes/{name}/test")
def test_node(caller: Admin, plane: Plane, name: str, request: ExamRequest) -> NodeDetail:
    _change(plane, lambda pool: commands.test(pool, name, caller.user, request.depth, request.when))
    return node(caller, plane, name)


@router.post("/nodes/{name}/reboot")
def reboot_node(caller: Admin, plane: Plane, name: str, request: Leaving) -> NodeDetail:
    _change(plane, lambda pool: commands.remedy(pool, name, caller.user, Action.REBOOT, request.when))
    return node(caller, plane, name)


@router.post("/nodes/{name}/replace")
def replace_node(caller: Admin, plane: Plane, name: str, request: DrainRequest) -> NodeDetail:
    why = printable(request.reason)
    _change(plane, lambda pool: commands.remedy(pool, name, caller.user, Action.REPLACE, request.when, why))
    return node(caller, plane, name)


@router.post("/nodes/{name}/proceed")
def proceed_with_node(caller: Admin, plane: Plane, name: str) -> NodeDetail:
    """Lets a repair go on that a cap or a hold keeps back, or tries again what has failed."""
    _change(plane, lambda pool: commands.proceed(pool, name, caller.user))
    return node(caller, plane, name)


def _change(plane: ControlPlane, change: Callable[[Pool], None]) -> None:
    with plane.pool.changing():
        change(plane.pool)
    plane.settle()
