"""Routes for what the GPUs are doing."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from gpupool.api.access import Anyone
from gpupool.api.services import Plane
from gpupool.domain.views.telemetry import GpuSnapshot

router = APIRouter(tags=["telemetry"])
root_router = APIRouter(tags=["telemetry"])


@router.get("/gpus")
def gpus(
    caller: Anyone,
    plane: Plane,
    idle: bool = False,
    limit: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
) -> GpuSnapshot:
    """Every GPU now, or with `idle` those that are held and idle. Past `limit`, the most notable."""
    return plane.telemetry.gpus(caller, idle, limit)


@root_router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(_: Anyone, plane: Plane) -> Response:
    """For Prometheus."""
    from gpupool.control.telemetry.metrics import CONTENT_TYPE, exposition

    return Response(exposition(plane.pool, plane.telemetry, plane.traffic), media_type=CONTENT_TYPE)
