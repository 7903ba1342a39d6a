"""Carries a try of an endpoint through the pool's own gateway, as any caller's request goes."""

import asyncio
import re
import ssl
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import NamedTuple
from urllib.parse import urlsplit

import httptools

from gpupool.control.access.keys import renew_console_key
from gpupool.control.plane import ControlPlane
from gpupool.domain.credentials import digest_of
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.role import Caller
from gpupool.domain.views.pool import WorkloadInfo
from gpupool.gateway.process import RunningGateway

METHODS = ("POST", "GET", "PUT", "PATCH", "DELETE")
MOST_ANSWER_BYTES = 1024 * 1024
_QUIET_S = 600
"""An endpoint may have to start from nothing."""


class Try(NamedTuple):
    method: str
    path: str
    body: str


class _Answer:
    """What httptools has read of it so far."""

    def __init__(self) -> None:
        self.has_begun = self.has_ended = False
        self.pieces: list[bytes] = []
        self.on_body = self.pieces.append

    def on_headers_complete(self) -> None:
        self.has_begun = True

    def on_message_complete(self) -> None:
        self.has_ended = True


class Relay:
    def __init__(self, plane: ControlPlane, gateway: Callable[[], RunningGateway]) -> None:
        self._plane, self._gateway = plane, gateway
        self._lock = threading.Lock()
        self._secrets: dict[tuple[str, str], str] = {}

    def request_for(self, caller: Caller, endpoint: WorkloadInfo, asked: Try) -> bytes:
        if not re.fullmatch(r"/[!-~]{0,2000}", asked.path):
            raise InvalidInput("write a path like /v1/models, without spaces", ("path",))
        body = b"" if asked.method == "GET" else asked.body.encode(errors="replace")
        is_json = asked.body.lstrip()[:1] in ("{", "[")
        head = (
            f"{asked.method} /endpoints/{endpoint.name}{asked.path} HTTP/1.1",
            f"Host: {urlsplit(self._gateway().url).netloc}",
            f"Authorization: Bearer {self._key(caller, endpoint)}",
            f"Content-Type: {'application/json' if is_json else 'text/plain; charset=utf-8'}",
            f"Content-Length: {len(body)}",
            "Connection: close",
        )
        return "\r\n".join([*head, "", ""]).encode() + body

    async def answer_to(self, request: bytes) -> AsyncIterator[bytes]:
        """Its status on a line, then its body as it comes. A failure is told in the same text."""
        sent = 0
        try:
            async with aclosing(self._exchange(request)) as pieces:
                async for piece in pieces:
                    yield piece[: MOST_ANSWER_BYTES - sent]
                    if (sent := sent + len(piece)) >= MOST_ANSWER_BYTES:
                        yield f"\n[gpupool: the rest is left out, after {MOST_ANSWER_BYTES:,} bytes]".encode()
                        return
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            cause = "it was silent for ten minutes" if isinstance(error, TimeoutError) else str(error)
            yield f"{'' if sent else 502}\n[gpupool: the gateway's answer broke off: {cause}]".encode()

    async def _exchange(self, request: bytes) -> AsyncGenerator[bytes, None]:
        gateway = self._gateway()
        address, answer = urlsplit(gateway.url), _Answer()
        parser, has_told_status = httptools.HttpResponseParser(answer), False
        reader, writer = await asyncio.open_connection(address.hostname, address.port, ssl=_trust(gateway))
        try:
            writer.write(request)
            while not answer.has_ended:
                if not (data := await asyncio.wait_for(reader.read(65536), _QUIET_S)):
                    raise ConnectionError("it closed the connection")
                parser.feed_data(data)
                if answer.has_begun and not has_told_status:
                    has_told_status = True
                    yield f"{parser.get_status_code()}\n".encode()
                yield b"".join(answer.pieces)
                answer.pieces.clear()
        finally:
            writer.close()

    def _key(self, caller: Caller, endpoint: WorkloadInfo) -> str:
        pool, whose = self._plane.pool, (caller.user, endpoint.id)
        with self._lock:
            digest = digest_of(self._secrets.get(whose, ""))
            with pool.changing():
                if any(key.digest == digest and key.revoked_ms is None for key in pool.keys.values()):
                    return self._secrets[whose]
                secret = renew_console_key(pool, caller, endpoint.id)
            if not self._plane.tell_gateway():
                raise Unavailable("the gateway is not taking new keys. The overview says what is wrong")
            self._secrets[whose] = secret
            return secret


def _trust(gateway: RunningGateway) -> ssl.SSLContext | None:
    """Its certificate is for its public name, so this trusts that very certificate instead."""
    if gateway.tls is None:
        return None
    context = ssl.create_default_context(cafile=gateway.tls.certificate)
    context.check_hostname, context.verify_flags = False, ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
