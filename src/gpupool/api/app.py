"""Puts the API together."""

from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from gpupool.api import credential_routes, pool_routes, workload_routes
from gpupool.api.access import LIVENESS_PATH, Anyone, Gate, error_response
from gpupool.api.services import Process
from gpupool.control.credentials import authenticate
from gpupool.control.plane import ControlPlane
from gpupool.domain.errors import InvalidInput, NotFound, PoolError
from gpupool.version import VERSION


class ErrorDetail(BaseModel):
    code: str
    message: str
    field: list[str | int]


class ErrorBody(BaseModel):
    error: ErrorDetail


def create_app(plane: ControlPlane, process: Process) -> FastAPI:
    app = FastAPI(
        title="gpupool",
        version=VERSION,
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
        responses={kind: {"model": ErrorBody, "description": "Refused"} for kind in ("4XX", "5XX")},
    )
    app.state.plane, app.state.process = plane, process
    app.add_middleware(Gate, authenticate=partial(authenticate, plane.pool))
    for refusal in (PoolError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(refusal, _answer_error)
    for routes in (pool_routes, workload_routes, credential_routes):
        app.include_router(routes.router, prefix="/api/v1")

    @app.get(LIVENESS_PATH, tags=["pool"])
    async def liveness() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/openapi.json", tags=["pool"])
    def openapi(_: Anyone) -> dict[str, Any]:
        return app.openapi()

    return app


async def _answer_error(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        error = InvalidInput(f"{'.'.join(map(str, first['loc'][1:] or first['loc']))[:200]}: {cause}")
    if isinstance(error, PoolError):
        return error_response(error.http_status, error.code, error.message, error.field)
    if isinstance(error, HTTPException):
        code = NotFound.code if error.status_code == NotFound.http_status else InvalidInput.code
        response = error_response(error.status_code, code, error.detail)
        response.headers.update(error.headers or {})
        return response
    return error_response(500, PoolError.code, "the control plane failed. Its log has the cause")
