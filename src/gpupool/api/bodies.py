"""Reads a request's body, and refuses any that the code behind a route should never have to face."""

import json
from typing import NoReturn

from starlette.datastructures import Headers
from starlette.types import Receive

from gpupool.domain.errors import InvalidInput

MAX_BODY_BYTES = 1024 * 1024
MAX_DEPTH = 32


class TooLarge(InvalidInput):
    http_status = 413


async def read_body(headers: Headers, receive: Receive) -> bytes:
    """Empty, or JSON of modest size and depth whose text is all Unicode."""
    body, has_more = bytearray(), True
    while has_more and max(len(body), int(headers.get("content-length", 0))) <= MAX_BODY_BYTES:
        message = await receive()
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
    if has_more or len(body) > MAX_BODY_BYTES:
        raise TooLarge(f"a request may have at most {MAX_BODY_BYTES:,} bytes")
    if body:
        _check_json(body)
    return bytes(body)


def _check_json(body: bytearray) -> None:
    try:
        _check_values(json.loads(body.decode(), parse_constant=_refuse_constant), MAX_DEPTH)
    except UnicodeError:
        raise InvalidInput("the request holds text that is not UTF-8") from None
    except RecursionError:
        raise InvalidInput(f"the request is nested more than {MAX_DEPTH} levels deep") from None
    except ValueError as error:
        raise InvalidInput(f"the request is not valid JSON: {str(error).partition(';')[0]}") from None


def _check_values(value: object, levels_left: int) -> None:
    if levels_left < 0:
        raise RecursionError
    if isinstance(value, str):
        value.encode()  # JSON can spell half a character, which no file or database can hold
    elif isinstance(value, dict | list):
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_values(inner, levels_left - 1)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number that JSON has")
