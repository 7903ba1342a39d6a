"""The one shape of every error that the API answers with."""

import json

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from gpupool.domain.errors import FieldPath, InvalidInput, NotFound, PoolError

_MAX_MESSAGE_CHARS = 800


class ErrorDetail(BaseModel):
    code: str
    message: str
    field: list[str | int]


class ErrorBody(BaseModel):
    error: ErrorDetail


def refusal_of(error: PoolError) -> Response:
    return _response(error.http_status, error.code, error.message, error.field)


async def answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, PoolError):
        return refusal_of(error)
    if isinstance(error, RequestValidationError):
        return refusal_of(_explain(error))
    if isinstance(error, HTTPException):
        code = NotFound.code if error.status_code == NotFound.http_status else InvalidInput.code
        message = f"{request.method} {request.scope['path']}: {error.detail.lower()}. See /openapi.json"
        response = _response(error.status_code, code, message)
        response.headers.update(error.headers or {})
        return response
    return refusal_of(PoolError("the control plane failed. Its log has the cause"))


def _explain(error: RequestValidationError) -> InvalidInput:
    first = error.errors()[0]
    field = tuple(step for step in first["loc"][1:] if step != "[key]")
    if not field:
        return InvalidInput("the body must be a JSON object, sent with `Content-Type: application/json`")
    cause = {"missing": "it is missing", "extra_forbidden": "unknown key"}.get(first["type"]) or first["msg"]
    cause = cause.removeprefix("Value error, ").replace("Input should be", "it must be")
    return InvalidInput(f"{'.'.join(map(str, field))}: {cause}", field)


def _response(status: int, code: str, message: str, field: FieldPath = ()) -> Response:
    if len(message) > _MAX_MESSAGE_CHARS:
        # It quotes something huge. The cause comes before that, and the fix after.
        message = f"{message[: _MAX_MESSAGE_CHARS // 2]} ... {message[-_MAX_MESSAGE_CHARS // 2 :]}"
    body = json.dumps({"error": {"code": code, "message": message, "field": field}})
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return Response(body, status, headers, media_type="application/json")
