"""One HTTP request to a pool. It uses the standard library, since importing more would slow every command."""

import http.client
import io
import json
import os
import re
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import quote, urlencode, urlsplit

from gpupool.client.logins import LOCAL, Login, chosen_login
from gpupool.domain.errors import InvalidInput, NotFound, PoolError, Unauthenticated, Unavailable
from gpupool.home import Home


class Transport:
    def __init__(
        self,
        url: str | None,
        token: str | None,
        home: Home | None,
        timeout_s: float,
        pool: str | Login | None = None,
    ) -> None:
        login = (
            pool
            if isinstance(pool, Login)
            else chosen_login(pool)
            if pool or not (url or token or home)
            else None
        )
        if login:
            url, token = login.url, login.token
        elif home is None and (pool or os.environ.get("GPUPOOL_POOL")) != LOCAL:
            url = (os.environ.get("GPUPOOL_URL") or None) if url is None else url
            token = (os.environ.get("GPUPOOL_TOKEN") or None) if token is None else token
        self._login = login
        self.url = url
        self.home = home or Home.from_environment()
        self._token = token
        self._timeout_s = timeout_s

    def request(
        self, method: str, path: str, query: Mapping[str, object] | None = None, body: object = None
    ) -> bytes:
        """`body` is sent as JSON, unless it is an open file of gzip."""
        url, target, headers = self._prepare(path, query)
        payload: io.BufferedIOBase | str | None
        if isinstance(body, io.BufferedIOBase):
            size = os.fstat(body.fileno()).st_size
            payload, headers = (
                body,
                headers | {"Content-Type": "application/gzip", "Content-Length": str(size)},
            )
        else:
            payload = None if body is None else json.dumps(body, default=str)
            headers |= {"Content-Type": "application/json"}
        with closing(self._connection(url)) as connection, _reaching(url):
            connection.connect()
            # A refusal can come before the body has gone.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                connection.request(method, target, payload, headers)
            response = connection.getresponse()
            answer = response.read()
        if response.status >= 300:
            raise self._refusal(url, response.status, answer)
        return answer

    def stream(self, path: str, query: Mapping[str, object]) -> socket.socket:
        """A WebSocket, as a stream of `domain.wire.frames`."""
        from gpupool.client import websocket

        url, target, headers = self._prepare(path, query)
        with ExitStack() as on_failure, _reaching(url):
            connection = on_failure.enter_context(closing(self._connection(url)))
            connection.request("GET", target, headers=headers | websocket.upgrade_headers())
            # Unbuffered, so that what follows the head stays in the socket.
            response = http.client.HTTPResponse(connection.sock)
            response.fp.close()
            response.fp = connection.sock.makefile("rb", buffering=0)  # type: ignore[assignment]
            with closing(response):
                response.begin()
                if response.status != http.client.SWITCHING_PROTOCOLS:
                    answer = b"".join(iter(lambda: response.read(65536), b""))
                    raise self._refusal(url, response.status, answer)
            close = on_failure.pop_all().close
            return websocket.carry(
                connection.sock,
                b"",
                lambda kind, data: [kind + data],
                lambda one: [(one[:1], one[1:])],
                close,
            )

    def _prepare(self, path: str, query: Mapping[str, object] | None) -> tuple[str, str, dict[str, str]]:
        url, token = self.locate()
        given = urlencode(
            {key: value for key, value in (query or {}).items() if value is not None}, errors="replace"
        )
        target = f"{urlsplit(url).path.rstrip('/')}/api/v1{path}" + (f"?{given}" if given else "")
        return url, target, {"Authorization": f"Bearer {token}"}

    def _refusal(self, url: str, status: int, answer: bytes) -> PoolError:
        if status == Unauthenticated.http_status and self._token is None:
            return Unauthenticated(
                f"the pool no longer takes the token in {self.home.admin_token}. "
                "`gpupool down` and then `gpupool up` make a new one, and work goes on meanwhile"
            )
        return _refusal(url, status, answer)

    def locate(self) -> tuple[str, str]:
        """Looked up for each request, so that a client follows its pool through a restart."""
        url, token = self.url, self._token
        if url is None or token is None:
            try:
                local_url, local_token = self._local_pool()
            except Unavailable:
                if url is None:
                    raise
                local_url = local_token = ""
            # The admin token goes to no address but its own pool's.
            if url is not None and url.rstrip("/") != local_url:
                raise Unauthenticated(f"the pool at {url} needs a token. Set GPUPOOL_TOKEN")
            url, token = local_url, token or local_token
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise InvalidInput("the token holds spaces or other characters that no token has")
        return url, token.strip()

    def _local_pool(self) -> tuple[str, str]:
        home = self.home
        try:
            # Without its control plane, the address may be anyone's.
            if home.control_plane_pid() is None:
                raise Unavailable(
                    f"no pool is running in {home.root}. Start one with `gpupool up`, "
                    "or use another with `gpupool login URL`, or GPUPOOL_URL and GPUPOOL_TOKEN"
                )
            return home.address.read_text().strip(), home.admin_token.read_text().strip()
        except FileNotFoundError:
            raise Unavailable(f"the pool in {home.root} is starting or stopping") from None
        except OSError as error:
            raise Unavailable(
                f"cannot read {error.filename}: {error.strerror}. "
                "To use someone else's pool, set GPUPOOL_URL and GPUPOOL_TOKEN"
            ) from None

    def _connection(self, url: str) -> http.client.HTTPConnection:
        try:
            parts, timeout_s = urlsplit(url), self._timeout_s
            host = parts.hostname if re.fullmatch(r"[!-~]+", url) else None
            if host and parts.scheme == "http":
                return http.client.HTTPConnection(host, parts.port or 80, timeout=timeout_s)
            if host and parts.scheme == "https":
                return http.client.HTTPSConnection(
                    host,
                    parts.port or 443,
                    timeout=timeout_s,
                    context=_trust(self._login.authority if self._login else None),
                )
        except ValueError:
            pass
        raise InvalidInput(f"{url!r} is not a pool's address. Write it like http://127.0.0.1:8470")


def segment(name: str) -> str:
    if not name.strip(".") or "/" in name:
        raise NotFound(f"nothing is called {name!r}")
    return quote(name, safe="", errors="replace")


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "strerror", None) or error
        raise Unavailable(f"cannot reach the pool at {url}: {cause}") from None


def _trust(authority: str | None) -> ssl.SSLContext:
    context, own = ssl.create_default_context(), os.environ.get("GPUPOOL_CA_FILE")
    if authority:
        context.load_verify_locations(cadata=authority)
    try:
        if own:
            context.load_verify_locations(own)
    except OSError as error:
        cause = "it holds no certificate in PEM format" if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidInput(f"cannot read GPUPOOL_CA_FILE, {own}: {cause}") from None
    return context


def _refusal(url: str, status: int, answer: bytes) -> PoolError:
    try:
        error = json.loads(answer)["error"]
        kind = next((kind for kind in PoolError.__subclasses__() if kind.code == error["code"]), PoolError)
        return kind(error["message"], tuple(error["field"]))
    except (ValueError, KeyError, TypeError):
        is_gateway = b'"invalid_api_key"' in answer
        hint = ". It seems to be a gateway. Give the API's address, by default on port 8470" * is_gateway
        return Unavailable(f"{url} answered with status {status}, and not as a pool does{hint}")
