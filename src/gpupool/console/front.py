"""The control plane's port: refuses foreign hosts and other sites, and parts the console from the API."""

import ipaddress
import socket
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from gpupool.api.access import LIVENESS_PATH
from gpupool.api.refusals import refusal_of
from gpupool.control.pool import Pool
from gpupool.domain.errors import Forbidden

READING_METHODS = ("GET", "HEAD")
_API_PATHS = (LIVENESS_PATH, "/metrics", "/openapi.json")


class Front:
    def __init__(self, api: ASGIApp, console: ASGIApp, pool: Pool, names: Collection[str]) -> None:
        """`names` are this machine's."""
        self._api, self._console, self._pool = api, console, pool
        self._names = {"localhost", *names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", LIVENESS_PATH)
        try:
            if path != LIVENESS_PATH:
                headers = Headers(scope=scope)
                self._check_host(headers.get("host", ""))
                self._check_site(scope.get("method", "GET"), headers)
        except Forbidden as error:
            return await refusal_of(error)(scope, receive, send)
        is_api = scope["type"] == "websocket" or path in _API_PATHS or f"{path}/".startswith("/api/")
        return await (self._api if is_api else self._console)(scope, receive, send)

    def _check_host(self, host: str) -> None:
        """A site can point its own name at this machine, and its scripts would count as the console's."""
        name, pool = _name_in(f"//{host}"), self._pool
        with suppress(ValueError):
            ipaddress.ip_address(name)
            return
        known = *self._names, *pool.spec.access.hosts, *(pool.groundwork.names if pool.groundwork else ())
        if not name or name not in (*map(str.lower, known), _name_in(pool.public_url or "")):
            raise Forbidden(
                f"this pool does not answer to the name {(name or host)[:80]!r}. If that is one of its "
                "names, an admin adds it under `access.hosts` in the pool's policy"
            )

    def _check_site(self, method: str, headers: Headers) -> None:
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        # Over plain HTTP, browsers send only the origin.
        own = f"http://{headers['host']}", f"https://{headers['host']}", self._pool.public_url
        is_foreign = site not in ("same-origin", "none") if site else origin is not None and origin not in own
        is_link = method in READING_METHODS and headers.get("sec-fetch-dest") == "document"
        if is_foreign and not is_link:
            raise Forbidden("this request comes from another site's page, and is refused")


def own_names(hosts_file: Path = Path("/etc/hosts")) -> set[str]:
    """Without asking DNS, which may take long."""
    name = socket.gethostname()
    names = {name, name.partition(".")[0]}
    with suppress(OSError):
        for line in hosts_file.read_text(errors="replace").splitlines():
            if name in (aliases := line.partition("#")[0].split()[1:]):
                names.update(aliases)
    return names


def _name_in(url: str) -> str:
    try:
        parts = urlsplit(url)
        return "" if "@" in parts.netloc else (parts.hostname or "").removesuffix(".")
    except ValueError:
        return ""
