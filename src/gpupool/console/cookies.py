"""The console's cookies. Scripts cannot read them, and other sites' forms do not carry them."""

from starlette.requests import Request
from starlette.responses import Response

SESSION = "gpupool-session"
SIGN_ON = "gpupool-sign-on"


def read(request: Request, kind: str) -> str:
    return request.cookies.get(_name(request, kind), "")


def leave(request: Request, response: Response, kind: str, value: str, life_s: int, site: str) -> None:
    """`site` is the console's address as the browser has it, since TLS ends at a proxy."""
    response.set_cookie(
        _name(request, kind), value, life_s, secure=site.startswith("https:"), httponly=True, samesite="lax"
    )


def clear(request: Request, response: Response, kind: str) -> None:
    response.delete_cookie(_name(request, kind), httponly=True)


def _name(request: Request, kind: str) -> str:
    """A browser shares cookies among a host's ports, on which several pools may be."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"{kind}-{port}" if port.isascii() and port.isdigit() else kind
