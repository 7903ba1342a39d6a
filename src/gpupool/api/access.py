"""Who may call what. The gate checks the token of every request, and each route names the roles it serves."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.security import HTTPBearer
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpupool.domain.errors import FieldPath, Forbidden, PoolError, Unauthenticated
from gpupool.domain.role import Caller, Role

LIVENESS_PATH = "/healthz"
MAX_BODY_BYTES = 1024 * 1024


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


def error_response(status: int, code: str, message: str, field: FieldPath = ()) -> Response:
    body = json.dumps({"error": {"code": code, "message": message, "field": field}})
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return Response(body, status, headers, media_type="application/json")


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
            scope["caller"] = self._authenticate(_bearer_token(headers))
        except PoolError as error:
            return await error_response(error.http_status, error.code, error.message)(scope, receive, send)
        body = None if int(headers.get("content-length", 0)) > MAX_BODY_BYTES else await _read_body(receive)
        if body is None:
            refusal = error_response(
                413, "invalid_input", f"a request may have at most {MAX_BODY_BYTES:,} bytes"
            )
            return await refusal(scope, receive, send)
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)


def _bearer_token(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthenticated("this needs a token: send `Authorization: Bearer TOKEN`")
    return token.strip()


async def _read_body(receive: Receive) -> bytes | None:
    body = bytearray()
    while len(body) <= MAX_BODY_BYTES:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= MAX_BODY_BYTES:
            return bytes(body)
    return None
