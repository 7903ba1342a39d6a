"""A refusal as a page."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from gpupool.console.live.streams import asks_for_stream, turn_stream_away
from gpupool.console.rendering import render
from gpupool.domain.errors import InvalidInput, NotFound, PoolError

_TITLES = {
    401: "You are signed out",
    403: "That is not allowed",
    404: "Not found",
    413: "That is too large",
    500: "Something went wrong",
    503: "Not available just now",
}
_MOST_CHARACTERS = 800


def error_page(request: Request, error: PoolError) -> Response:
    title = _TITLES.get(error.http_status, "That did not work")
    page = render(
        "error.html", title=title, message=error.message[:_MOST_CHARACTERS], status=error.http_status
    )
    return HTMLResponse(page, error.http_status)


async def answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = InvalidInput(f"the address has a bad `{first['loc'][-1]}`: {first['msg'].lower()}")
    elif isinstance(error, HTTPException):
        is_missing = error.status_code in (404, 405)
        error = NotFound("there is no page at this address") if is_missing else InvalidInput(error.detail)
    elif not isinstance(error, PoolError):
        error = PoolError("the control plane failed. Its log has the cause")
    if error.http_status in (403, 404) and asks_for_stream(request):
        return turn_stream_away()
    return error_page(request, error)
