"""Signing in, with a token or through the identity provider, and signing out."""

import base64
import re
from contextlib import suppress

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from gpupool.console import cookies
from gpupool.console.doorkeeper import identify
from gpupool.console.forms import Form, Posted
from gpupool.console.oidc import Attempt
from gpupool.console.rendering import link, render
from gpupool.console.services import Console
from gpupool.control.access import sessions
from gpupool.domain.errors import InvalidInput, PoolError, Unauthenticated
from gpupool.domain.views.pool import TokenInfo

_ATTEMPT_LIFE_S = 600

router = APIRouter()


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    return _page(request, Form({"next": _destination(request.query_params.get("next", ""))}))


@router.post("/sign-in")
def sign_in(request: Request, form: Posted) -> Response:
    pool, secret, destination = _console(request).pool, form.word("token"), _destination(form["next"])
    try:
        if not secret:
            raise InvalidInput("paste a token")
        sessions.check_entry(pool, secret)
        with pool.changing():
            session = sessions.start_with(pool, secret)
    except PoolError as error:
        # Unlike other forms, this one forgets what was typed: it may be a real secret of some other kind.
        return _page(request, Form({"next": destination}, "token", error.message), error.http_status)
    return _signed_in(request, session, destination, request.headers.get("origin", ""))


@router.get("/sign-in/provider")
def go_to_provider(request: Request) -> Response:
    console, destination = _console(request), _destination(request.query_params.get("next", ""))
    site = _site(console)
    try:
        address, attempt = console.sign_on.begin(f"{site}/sign-in/callback")
    except PoolError as error:
        return _page(request, Form({"next": destination}, problem=error.message), error.http_status)
    answer = RedirectResponse(address, 303)
    kept = base64.urlsafe_b64encode(msgspec.json.encode((attempt, destination))).decode().rstrip("=")
    cookies.leave(request, answer, cookies.SIGN_ON, kept, _ATTEMPT_LIFE_S, site)
    return answer


@router.get("/sign-in/callback")
def back_from_provider(request: Request) -> Response:
    console, attempt, destination = _console(request), None, ""
    with suppress(ValueError, msgspec.DecodeError):
        kept = base64.urlsafe_b64decode(cookies.read(request, cookies.SIGN_ON) + "==")
        attempt, destination = msgspec.json.decode(kept, type=tuple[Attempt, str])
    site, destination = _site(console), _destination(destination)
    try:
        identity = console.sign_on.finish(f"{site}/sign-in/callback", attempt, request.query_params)
        with console.pool.changing():
            session = sessions.start_vouched(console.pool, *identity)
        answer = _signed_in(request, session, destination, site)
    except PoolError as error:
        answer = _page(request, Form({"next": destination}, problem=error.message), error.http_status)
    cookies.clear(request, answer, cookies.SIGN_ON)
    return answer


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    _end_session(request)
    answer = RedirectResponse("/sign-in", 303)
    cookies.clear(request, answer, cookies.SESSION)
    return answer


def _console(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


def _site(console: Console) -> str:
    return console.pool.public_url or console.host.whereabouts().url


def _destination(wanted: str) -> str:
    """Never another site, which a browser would also take `//` and `/\\` for."""
    return wanted if re.fullmatch(r"/(?![/\\]|sign-)[!-~]{0,2000}", wanted) else "/"


def _page(request: Request, form: Form, status: int = 200) -> Response:
    console, user = _console(request), ""
    with suppress(Unauthenticated):
        user = identify(console.pool, request).user
    # The cookie of the attempt must be left at the name that the provider sends the browser back to.
    provider = console.pool.spec.access.oidc and link(f"{_site(console)}/sign-in/provider", next=form["next"])
    return HTMLResponse(render("sign_in.html", form=form, provider=provider, user=user), status)


def _signed_in(request: Request, session: TokenInfo, destination: str, site: str) -> Response:
    _end_session(request)
    answer = RedirectResponse(destination, 303)
    life_s = int((session.expires_at or session.created_at).timestamp() - session.created_at.timestamp())
    cookies.leave(request, answer, cookies.SESSION, session.secret or "", life_s, site)
    return answer


def _end_session(request: Request) -> None:
    pool, secret = _console(request).pool, cookies.read(request, cookies.SESSION)
    if sessions.is_known(pool, secret):
        with pool.changing():
            sessions.end(pool, secret)
