"""The routes of the agents' port."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gpupool.api.agent_lanes import Lane
from gpupool.api.refusals import refusal_of
from gpupool.control.telemetry.intake import Intake
from gpupool.domain.errors import InvalidInput, NotFound, PoolError, Unauthenticated, Unavailable
from gpupool.domain.health.report import HEALTH_PATH, HealthReceipt, HealthReport, HealthSink
from gpupool.domain.wire.agent_messages import (
    DELIVERY_PATH,
    KEY_PATH,
    READINGS_PATH,
    Delivery,
    KeyGrant,
    ReadingDelivery,
    ReadingReceipt,
    Receipt,
)
from gpupool.domain.wire.readings import ReadingSink

MAX_DELIVERY_BYTES = 1024 * 1024

_Message = TypeVar("_Message")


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
        self.sink: ReadingSink | None = None
        self.health_sink: HealthSink | None = None
        self._logs, self._readings = Lane(self._take_logs), Lane(self._take_readings)
        self._health = Lane(self._take_health)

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
            receipt = await self._deliver(node, await _message_in(request, Delivery))
        elif route == ("POST", READINGS_PATH):
            receipt = await self._readings.take(node, await _message_in(request, ReadingDelivery))
        elif route == ("POST", HEALTH_PATH):
            receipt = await self._health.take(node, await _message_in(request, HealthReport))
        elif route == ("GET", KEY_PATH):
            receipt = KeyGrant(self._hand_key(node))
        else:
            raise NotFound(
                f"this port has only POST {DELIVERY_PATH}, {READINGS_PATH} and {HEALTH_PATH}, "
                f"and GET {KEY_PATH}. Run one version of gpupool everywhere"
            )
        return Response(msgspec.msgpack.encode(receipt), media_type="application/msgpack")

    async def _deliver(self, node: str, delivery: Delivery) -> Receipt:
        """News of a run goes by itself: the loop waits for it, and it waits for the disk."""
        if delivery.jobs or any(task.status is not None or task.is_last for task in delivery.tasks):
            return await asyncio.to_thread(self._receive, node, delivery)
        return await self._logs.take(node, delivery)

    def _take_logs(self, batch: Sequence[tuple[str, Delivery]]) -> list[Receipt]:
        return [self._receive(node, delivery) for node, delivery in batch]

    def _take_readings(self, batch: Sequence[tuple[str, ReadingDelivery]]) -> list[ReadingReceipt]:
        if (sink := self.sink) is None:
            raise Unavailable("the control plane is still starting")
        parcels = [(node, delivery.readings, delivery.has_more) for node, delivery in batch]
        if isinstance(sink, Intake):
            return [ReadingReceipt(sink.take_all(parcels))] * len(parcels)
        return [ReadingReceipt(sink.take(*parcel)) for parcel in parcels]

    def _take_health(self, batch: Sequence[tuple[str, HealthReport]]) -> list[HealthReceipt]:
        if (sink := self.health_sink) is None:
            raise Unavailable("the control plane is still starting")
        return [sink.take(node, report) for node, report in batch]


async def _message_in(request: Request, kind: type[_Message]) -> _Message:
    try:
        return msgspec.msgpack.decode(await _body_of(request), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"that is not a delivery: {error}") from None


async def _body_of(request: Request) -> bytearray:
    body = bytearray()
    too_large = _TooLarge(f"a delivery may have at most {MAX_DELIVERY_BYTES:,} bytes")
    if int(request.headers.get("content-length", 0)) > MAX_DELIVERY_BYTES:
        raise too_large
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_DELIVERY_BYTES:
            raise too_large
    return body
