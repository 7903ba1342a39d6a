"""Puts the API together."""

from functools import cache, partial
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from gpupool.api import (
    alert_routes,
    cluster_routes,
    credential_routes,
    node_routes,
    pool_routes,
    reliability_routes,
    secret_routes,
    telemetry_routes,
    upload_routes,
    usage_routes,
    visit_routes,
    workload_routes,
)
from gpupool.api.access import LIVENESS_PATH, Anyone, Gate
from gpupool.api.refusals import ErrorBody, answer_error
from gpupool.api.services import Process
from gpupool.control.access.credentials import authenticate
from gpupool.control.plane import ControlPlane
from gpupool.domain.errors import PoolError
from gpupool.version import VERSION

_FOR_EVERY_ROUTE: dict[str, Any] = {
    "generate_unique_id_function": lambda route: route.name,
    "responses": {kind: {"model": ErrorBody, "description": "Refused"} for kind in ("4XX", "5XX")},
}


def create_app(plane: ControlPlane, process: Process) -> FastAPI:
    app = FastAPI(title="gpupool", version=VERSION, openapi_url=None, **_FOR_EVERY_ROUTE)
    app.state.plane, app.state.process = plane, process
    app.add_middleware(Gate, authenticate=partial(authenticate, plane.pool))
    for refusal in (PoolError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(refusal, answer_error)
    app.router.routes += _router().routes

    @app.get(LIVENESS_PATH, tags=["pool"])
    async def liveness() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/openapi.json", tags=["pool"])
    def openapi(_: Anyone) -> dict[str, Any]:
        return app.openapi()

    return app


@cache
def _router() -> APIRouter:
    """Apps share it, since FastAPI works out every route again for each router that includes it."""
    router = APIRouter(**_FOR_EVERY_ROUTE)
    for routes in (
        pool_routes,
        node_routes,
        workload_routes,
        upload_routes,
        visit_routes,
        usage_routes,
        reliability_routes,
        telemetry_routes,
        credential_routes,
        secret_routes,
        alert_routes,
        cluster_routes,
    ):
        router.include_router(routes.router, prefix="/api/v1")
    router.include_router(telemetry_routes.root_router)
    return router
