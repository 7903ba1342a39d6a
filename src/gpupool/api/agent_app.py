"""The routes of the agents' port."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gpupool.api.refusals import refusal_of
from gpupool.domain.agent_messages import (
    DELIVERY_PATH,
    KEY_PATH,
    READINGS_PATH,
    Delivery,
    KeyGrant,
    ReadingDelivery,
    ReadingReceipt,
    Receipt,
)
from gpupool.domain.errors import InvalidInput, NotFound, PoolError, Unauthenticated, Unavailable
from gpupool.domain.health.report import HEALTH_PATH, HealthReceipt, HealthReport, HealthSink
from gpupool.domain.readings import ReadingSink

MAX_DELIVERY_BYTES = 1024 * 1024

_TOO_LARGE = f"a delivery may have at most {MAX_DELIVERY_BYTES:,} bytes"
_THREADS = {DELIVERY_PATH: 16, READINGS_PATH: 64, HEALTH_PATH: 16}
"""Each kind has its own, so that reports which wait for the pool's lock hold up no logs or readings."""

_Message = TypeVar("_Message")
_Receipt = TypeVar("_Receipt")


class _TooLarge(InvalidInput):
    http_status = 413


class AgentApp:
    """No body is read before its credential is checked, and that alone says which node is speaking."""

    def __init__(
        self,
        authenticate: Callable[[str], str],
        receive: Callable[[str, Delivery], Receipt],
        hand_key: Callable[[str], bytes],
    ) -> None:
        self._authenticate = authenticate
        self._receive = receive
        self._hand_key = hand_key
        self._free_threads = {path: asyncio.Semaphore(count) for path, count in _THREADS.items()}
        self._has_threads = False
        self.sink: ReadingSink | None = None
        self.health_sink: HealthSink | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer(Request(scope, receive))
        except ClientDisconnect:
            return
        except PoolError as error:
            response = refusal_of(error)
            response.headers["Connection"] = "close"
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("this port is for agents, and needs a node's credential")
        node = self._authenticate(secret.strip())
        route = request.method, request.scope["path"]
        receipt: Receipt | ReadingReceipt | HealthReceipt | KeyGrant
        if route == ("POST", DELIVERY_PATH):
            receipt = await self._hand_on(request, Delivery, self._receive, node)
        elif route == ("POST", READINGS_PATH):
            receipt = await self._hand_on(request, ReadingDelivery, self._take, node)
        elif route == ("POST", HEALTH_PATH):
            receipt = await self._hand_on(request, HealthReport, self._take_health, node)
        elif route == ("GET", KEY_PATH):
            receipt = KeyGrant(self._hand_key(node))
        else:
            raise NotFound(
                f"this port has only POST {DELIVERY_PATH}, {READINGS_PATH} and {HEALTH_PATH}, "
                f"and GET {KEY_PATH}. Run one version of gpupool everywhere"
            )
        return Response(msgspec.msgpack.encode(receipt), media_type="application/msgpack")

    async def _hand_on(
        self, request: Request, kind: type[_Message], take: Callable[[str, _Message], _Receipt], node: str
    ) -> _Receipt:
        body, loop = await _body_of(request), asyncio.get_running_loop()
        if not self._has_threads:
            # As the loop's default, they have finished by the time that the port has closed.
            loop.set_default_executor(ThreadPoolExecutor(sum(_THREADS.values()), "agents"))
            self._has_threads = True
        async with self._free_threads[request.scope["path"]]:
            return await loop.run_in_executor(None, take, node, _decoded(body, kind))

    def _take(self, node: str, delivery: ReadingDelivery) -> ReadingReceipt:
        if self.sink is None:
            raise Unavailable("the control plane is still starting")
        return ReadingReceipt(self.sink.take(node, delivery.readings, delivery.has_more))

    def _take_health(self, node: str, report: HealthReport) -> HealthReceipt:
        if (sink := self.health_sink) is None:
            raise Unavailable("the control plane is still starting")
        return sink.take(node, report)


def _decoded(body: bytearray, kind: type[_Message]) -> _Message:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"that is not a delivery: {error}") from None


async def _body_of(request: Request) -> bytearray:
    body = bytearray()
    if int(request.headers.get("content-length", 0)) > MAX_DELIVERY_BYTES:
        raise _TooLarge(_TOO_LARGE)
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_DELIVERY_BYTES:
            raise _TooLarge(_TOO_LARGE)
    return body
