"""Who may call what. The gate checks the token of every request, and each route names the roles it serves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpupool.api.bodies import read_body
from gpupool.api.refusals import refusal_of
from gpupool.domain.errors import Forbidden, PoolError, Unauthenticated
from gpupool.domain.role import Caller, Role

LIVENESS_PATH = "/healthz"


@dataclass(frozen=True)
class Rule:
    roles: tuple[Role, ...]

    async def __call__(
        self, request: Request, _documented: Annotated[object, Depends(HTTPBearer(auto_error=False))]
    ) -> Caller:
        caller: Caller = request.scope["caller"]
        if caller.role not in self.roles:
            raise Forbidden(
                f"this needs the role {' or '.join(self.roles)}, and the token's is {caller.role}"
            )
        return caller


Anyone = Annotated[Caller, Depends(Rule((Role.ADMIN, Role.MEMBER, Role.VIEWER)))]
Member = Annotated[Caller, Depends(Rule((Role.ADMIN, Role.MEMBER)))]
Admin = Annotated[Caller, Depends(Rule((Role.ADMIN,)))]


class Gate:
    """Nothing of a request is read before its token is checked, nor more of it than the limit."""

    def __init__(self, app: ASGIApp, authenticate: Callable[[str], Caller]) -> None:
        self._app = app
        self._authenticate = authenticate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == LIVENESS_PATH:
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            scope["caller"] = self._authenticate(bearer_token(headers))
            is_streamed = scope["type"] == "websocket" or _is_an_upload(scope)
            unread = (
                [] if is_streamed else [{"type": "http.request", "body": await read_body(headers, receive)}]
            )
        except PoolError as error:
            return await refusal_of(error)(scope, receive, send)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)


def _is_an_upload(scope: Scope) -> bool:
    """Its route reads the body itself, up to a limit of its own."""
    return bool(scope["method"] == "PUT" and scope["path"].startswith("/api/v1/uploads/"))


def bearer_token(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthenticated("this needs a token: send `Authorization: Bearer TOKEN`")
    return token.strip()
