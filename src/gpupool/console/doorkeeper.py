"""Finds out who is asking, and holds a request to its limit, before any of its body is read."""

from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpupool.api.access import bearer_token
from gpupool.api.bodies import MAX_BODY_BYTES, TooLarge
from gpupool.api.refusals import refusal_of
from gpupool.console import cookies
from gpupool.console.error_pages import error_page
from gpupool.console.front import READING_METHODS
from gpupool.console.live.streams import asks_for_stream, turn_stream_away
from gpupool.console.plans.shelf import MAX_UPLOAD_BYTES
from gpupool.control.access import credentials, sessions
from gpupool.control.pool import Pool
from gpupool.domain.errors import Forbidden, InvalidInput, PoolError, Unauthenticated
from gpupool.domain.role import Caller
from gpupool.readers.limits import in_words

OPEN_PATHS = ("/sign-in", "/sign-in/provider", "/sign-in/callback", "/sign-out")
"""With the assets, they are all that needs no session. None of them tells anything of the pool."""
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MAX_OPEN_BODY_BYTES = 16 * 1024


class Doorkeeper:
    def __init__(self, app: ASGIApp, pool: Pool) -> None:
        self._app, self._pool = app, pool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope.get("method") == "HEAD":
            scope = {**scope, "method": "GET"}  # the server leaves the body out
        request, answer = Request(scope), self._app
        try:
            self._admit(request)
        except PoolError as error:
            answer = _turned_away(request, error)
        await answer(scope, receive, send_guarded)

    def _admit(self, request: Request) -> None:
        path, headers = request.scope["path"], request.headers
        is_open = path in OPEN_PATHS or path.startswith("/static/")
        if not is_open:
            request.scope["caller"] = identify(self._pool, request)
        if request.method in READING_METHODS:
            return
        # The front has refused other sites' requests. This refuses those that do not say whose they are.
        if not any(name in headers for name in ("origin", "sec-fetch-site", "authorization")):
            raise Forbidden("this request does not say which site it comes from, and is refused")
        limit = _MAX_OPEN_BODY_BYTES if is_open else MAX_UPLOAD_BYTES if path == "/plans" else MAX_BODY_BYTES
        if "transfer-encoding" in headers:
            raise InvalidInput("a form must state its length, in Content-Length")
        if int(headers.get("content-length", 0)) > limit:
            most = f"{limit:,} bytes" if is_open else in_words(limit)
            raise TooLarge(f"this form may have at most {most}, and nothing of it was read")


def identify(pool: Pool, request: Request) -> Caller:
    """A proxy's own password may be in `Authorization`, so the session comes first."""
    if session := cookies.read(request, cookies.SESSION):
        return sessions.caller_in(pool, session)
    return credentials.authenticate(pool, bearer_token(request.headers))


def _turned_away(request: Request, error: PoolError) -> Response:
    if not isinstance(error, Unauthenticated):
        answer = error_page(request, error)
    elif asks_for_stream(request):
        answer = turn_stream_away()
    elif request.method in READING_METHODS and "text/html" in request.headers.get("accept", ""):
        wanted = request.scope["path"] + (f"?{request.url.query}" if request.url.query else "")
        answer = RedirectResponse(
            "/sign-in" if wanted == "/" else f"/sign-in?{urlencode({'next': wanted})}", 303
        )
    elif cookies.read(request, cookies.SESSION) and request.method not in READING_METHODS:
        advice = "Do that in another tab, and reload this one to send the form again"
        answer = error_page(request, Unauthenticated(f"{error.message}. {advice}"))
    else:
        answer = refusal_of(error)
    return answer
