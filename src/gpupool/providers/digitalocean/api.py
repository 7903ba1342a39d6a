"""Calls DigitalOcean, and turns its failures into the pool's errors."""

import re
from collections.abc import Callable
from typing import Any

from azure.core.exceptions import AzureError, HttpResponseError

from gpupool.domain.errors import Forbidden, InvalidInput, PoolError, Unauthenticated, Unavailable
from gpupool.providers.cloud import NoCapacity

Record = dict[str, Any]
Operation = Callable[..., Any]

# By default pydo sends a create again after an error, and each can make a Droplet.
CLIENT_OPTIONS: dict[str, Any] = {"retry_total": 0, "connection_timeout": 10, "read_timeout": 60}
SET_TOKEN = "Set DIGITALOCEAN_TOKEN to a token with the scopes in docs/clouds/digitalocean.md."

_LISTING_TRIES = 3
_NO_ROOM = re.compile(r"(size|region) is (not |un)available|capacity|out of stock", re.IGNORECASE)


class NotNow(Unavailable):
    """It was refused, so nothing has changed."""


def call(operation: Operation, *arguments: object, **options: object) -> Record | None:
    """None for what is not there. pydo returns a 404's body as if it were the answer."""
    try:
        answer: Record | None = operation(*arguments, cls=_unless_missing, **options)
    except HttpResponseError as error:
        raise _refusal(error) from error
    except (AzureError, OSError, ValueError) as error:
        raise Unavailable(f"DigitalOcean gave no usable answer: {error}") from error
    return answer


def every(operation: Operation, key: str, *arguments: object, **options: object) -> list[Record]:
    """Pages are numbered, so a list that shrinks meanwhile skips an item, and is read again."""
    for _ in range(_LISTING_TRIES):
        pages: list[Record] = []
        while not pages or pages[-1].get("links", {}).get("pages", {}).get("next"):
            pages.append(call(operation, *arguments, per_page=200, page=len(pages) + 1, **options) or {})
        if len({page.get("meta", {}).get("total") for page in pages}) == 1:
            return [item for page in pages for item in page.get(key) or []]
    raise Unavailable(f"DigitalOcean's list of {key} kept changing while it was read")


def _unless_missing(response: Any, body: Record | None, _headers: object) -> Record | None:
    status = response.http_response.status_code
    if status == 200 and not body:
        raise Unavailable("DigitalOcean gave an empty answer")
    return None if status == 404 else body or {}


def _refusal(error: Any) -> PoolError:
    status = error.status_code or 0
    try:
        said = str(error.response.json()["message"]).rstrip(".")
    except (AzureError, ValueError, LookupError, TypeError, AttributeError):
        said = f"HTTP {status}"
    if status == 401:
        return Unauthenticated(f"DigitalOcean refuses the token ({said}). {SET_TOKEN}")
    if status == 403:
        return Forbidden(f"DigitalOcean does not allow it ({said}). {SET_TOKEN}")
    if status == 429:
        wait_s = error.response.headers.get("retry-after")
        return NotNow(f"DigitalOcean's rate limit is reached{f', for {wait_s} s' if wait_s else ''}")
    if not 400 <= status < 500 or status == 408:
        return Unavailable(f"DigitalOcean gave no usable answer ({said})")
    # All the rest come as 422, and differ only in their words.
    if "pending event" in said:
        return NotNow(f"The Droplet is busy ({said})")
    if _NO_ROOM.search(said):
        return NoCapacity(f"DigitalOcean has no room for the machine ({said})")
    if "limit" in said:
        return PoolError(f"The team is at a limit ({said}). Ask DigitalOcean's support to raise it.")
    return InvalidInput(f"DigitalOcean refuses the request ({said}). Check the `digitalocean` section.")
