"""Puts the console together."""

from functools import cache

from fastapi import APIRouter, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from gpupool.console import assets
from gpupool.console.doorkeeper import Doorkeeper
from gpupool.console.error_pages import answer_error
from gpupool.console.pages import (
    account,
    commitments,
    endpoints,
    events,
    jobs,
    nodes,
    overview,
    plans,
    policy,
    reliability,
    sign_in,
    submit,
    usage,
    workload,
)
from gpupool.console.services import Console
from gpupool.domain.errors import PoolError


def create_console(console: Console) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.console = console
    app.add_middleware(Doorkeeper, pool=console.pool)
    for refusal in (PoolError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(refusal, answer_error)
    app.router.routes += _router().routes
    return app


@cache
def _router() -> APIRouter:
    """Apps share it, since FastAPI works out every route again for each router that includes it."""
    router = APIRouter()
    for pages in (
        *(assets, sign_in, account, overview, submit, jobs, endpoints, workload, nodes),
        *(usage, commitments, plans, reliability, events, policy),
    ):
        router.include_router(pages.router)
    return router
