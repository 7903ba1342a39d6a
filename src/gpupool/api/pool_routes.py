"""Routes for the pool as a whole."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict

from gpupool.api.access import Admin, Anyone
from gpupool.api.services import Plane, ThisProcess
from gpupool.control.views.pool_views import node_infos, pool_status
from gpupool.domain.views.pool import EventInfo, NodeInfo, PoolStatus, Shutdown

MAX_EVENTS_LISTED = 10_000

router = APIRouter(tags=["pool"])


class ShutdownRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    stop_work: bool = False


@router.get("/status")
def status(_: Anyone, plane: Plane, process: ThisProcess) -> PoolStatus:
    where, warnings = process.whereabouts(), process.warnings()
    with plane.pool.reading():
        return pool_status(plane.pool, plane.engine.info, where, warnings)


@router.get("/nodes")
def nodes(_: Anyone, plane: Plane) -> list[NodeInfo]:
    with plane.pool.reading():
        return node_infos(plane.pool)


@router.get("/events")
def events(
    _: Anyone,
    plane: Plane,
    after: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    limit: Annotated[int, Query(ge=1, le=MAX_EVENTS_LISTED)] = 1000,
    workload_id: str | None = None,
) -> list[EventInfo]:
    """Oldest first: the events whose ids follow `after`, or else the latest."""
    return plane.events(after, limit, workload_id)


@router.post("/shutdown", status_code=202)
def shutdown(caller: Admin, plane: Plane, process: ThisProcess, request: ShutdownRequest) -> Shutdown:
    """Stop the control plane, and with `stop_work` first every job and endpoint."""
    before = status(caller, plane, process)
    process.shut_down(caller, request.stop_work)
    return Shutdown(
        pid=before.pid, jobs=before.running_jobs, waiting_jobs=before.waiting_jobs, endpoints=before.endpoints
    )
