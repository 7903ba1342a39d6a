"""Every error that gpupool raises on purpose.

PoolError
├── InvalidInput    a spec, flag or request that is wrong in itself or can never be served
├── NotFound        no such workload, token or key
├── Conflict        right in itself, but not in the pool's present state
├── Unauthenticated no token, or one that is unknown, expired or revoked
├── Forbidden       the token's role or projects do not allow it
└── Unavailable     the pool or its engine cannot be reached
"""

from collections.abc import Iterable

FieldPath = tuple[str | int, ...]


class PoolError(Exception):
    """`field` is the path to the offending key of a spec, where there is one."""

    code = "error"
    http_status = 500
    exit_status = 1

    def __init__(self, message: str, field: FieldPath = ()) -> None:
        super().__init__(message)
        self.message = message
        self.field = field


class InvalidInput(PoolError):
    code = "invalid_input"
    http_status = 422
    exit_status = 2


class NotFound(PoolError):
    code = "not_found"
    http_status = 404
    exit_status = 2


class Conflict(PoolError):
    code = "conflict"
    http_status = 409
    exit_status = 2


class Unauthenticated(PoolError):
    code = "unauthenticated"
    http_status = 401


class Forbidden(PoolError):
    code = "forbidden"
    http_status = 403


class Unavailable(PoolError):
    code = "unavailable"
    http_status = 503


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error: the nearest choice, else a few of them, else nothing."""
    import difflib

    known = sorted(choices)
    by_lower_case = {choice.lower(): choice for choice in known}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f" Did you mean '{by_lower_case[close[0]]}'?"
    if not known:
        return ""
    return f" Known: {', '.join(known[:20])}{', ...' if len(known) > 20 else ''}."
