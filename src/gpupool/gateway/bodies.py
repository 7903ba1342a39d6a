"""Request bodies. They are held whole, so that they can wait and be sent again, within a budget."""

import asyncio
from collections import Counter

import msgspec
from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from gpupool.gateway import limits, refusals


class _NamesModel(msgspec.Struct):
    model: str


# Checks the syntax of the other fields without building them.
_model_decoder = msgspec.json.Decoder(_NamesModel)


class BodyBudget:
    def __init__(self) -> None:
        self._total_bytes = 0
        self._bytes_by_endpoint_id: Counter[str] = Counter()

    def check_room(self, endpoint_id: str, size_bytes: int) -> None:
        if (
            self._total_bytes + size_bytes > limits.MAX_HELD_BYTES
            or self._bytes_by_endpoint_id[endpoint_id] + size_bytes > limits.MAX_HELD_BYTES_PER_ENDPOINT
        ):
            raise refusals.too_many_bodies()

    def add(self, endpoint_id: str, size_bytes: int) -> None:
        self._total_bytes += size_bytes
        self._bytes_by_endpoint_id[endpoint_id] += size_bytes
        if not self._bytes_by_endpoint_id[endpoint_id]:
            self._bytes_by_endpoint_id.pop(endpoint_id)


class HeldBody:
    """Charged as it arrives, so that merely stating a length reserves nothing."""

    def __init__(self, budget: BodyBudget, endpoint_id: str) -> None:
        self.data = bytearray()
        self._budget = budget
        self._endpoint_id = endpoint_id

    async def read(self, request: web.BaseRequest) -> None:
        self._check_room(request.content_length or 0)
        content = request.content
        try:
            if content.is_eof():
                # The usual case, and it needs no timer.
                self._append(content.read_nowait())
                return
            if (
                request.version == HttpVersion11
                and request.headers.get("Expect", "").lower() == "100-continue"
            ):
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            async with asyncio.timeout(limits.BODY_TIMEOUT_S):
                while piece := await content.readany():
                    self._append(piece)
        except TimeoutError:
            raise refusals.body_timeout() from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise refusals.malformed_body("its HTTP framing is broken") from None

    def model(self) -> str:
        try:
            return _model_decoder.decode(self.data).model
        except RecursionError:
            raise refusals.malformed_body("its JSON is nested too deeply") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise refusals.no_model(str(error)) from None

    def release(self) -> None:
        if self.data:
            self._budget.add(self._endpoint_id, -len(self.data))
            self.data = bytearray()

    def _append(self, piece: bytes) -> None:
        self._check_room(len(piece))
        self._budget.add(self._endpoint_id, len(piece))
        self.data += piece

    def _check_room(self, more_bytes: int) -> None:
        if len(self.data) + more_bytes > limits.MAX_BODY_BYTES:
            raise refusals.body_too_large()
        self._budget.check_room(self._endpoint_id, more_bytes)
