"""The callers. They send what the official OpenAI client sends, and check every answer."""

import asyncio
import json
from typing import NamedTuple

import httptools

from benchmarks.gateway.backend import ANSWER_TOKENS, MODEL

KEY = "gpupool_key_" + "b" * 43
STREAMS_BEGIN_WITHIN_S = 1.0
ROUND_TIMEOUT_S = 600

_HEADERS = {
    "Host": "127.0.0.1",
    "Accept-Encoding": "gzip, deflate",
    "Connection": "keep-alive",
    "Accept": "application/json",
    "Content-Type": "application/json",
    "User-Agent": "OpenAI/Python 3.0.0",
    "X-Stainless-Lang": "python",
    "X-Stainless-Package-Version": "3.0.0",
    "X-Stainless-OS": "Linux",
    "X-Stainless-Arch": "x64",
    "X-Stainless-Runtime": "CPython",
    "X-Stainless-Runtime-Version": "3.11.7",
    "Authorization": f"Bearer {KEY}",
    "X-Stainless-Async": "false",
    "x-stainless-retry-count": "0",
    "x-stainless-read-timeout": "600",
}


class WrongAnswer(Exception):
    pass


class Carried(NamedTuple):
    requests: int
    tokens: int
    reads: int
    """Fewer reads than streamed tokens means that chunks were bunched, which makes each one cheaper."""


async def ask(port: int, connections: int, requests_each: int) -> Carried:
    return await _run(port, _request(), ANSWER_TOKENS, connections, requests_each, 0)


async def stream(port: int, streams: int, chunks: int) -> Carried:
    return await _run(
        port, _request(stream=True, max_tokens=chunks), chunks, streams, 1, STREAMS_BEGIN_WITHIN_S
    )


def _request(**fields: object) -> bytes:
    question = {"model": MODEL, "messages": [{"role": "user", "content": "Say something. " * 8}], **fields}
    body = json.dumps(question, separators=(",", ":"))
    lines = [f"{name}: {value}" for name, value in {**_HEADERS, "Content-Length": len(body)}.items()]
    return "\r\n".join(["POST /v1/chat/completions HTTP/1.1", *lines, "", body]).encode()


async def _run(port: int, request: bytes, tokens: int, callers: int, each: int, ramp_s: float) -> Carried:
    async def call(number: int) -> int:
        await asyncio.sleep(ramp_s * number / callers)
        transport, caller = await asyncio.get_running_loop().create_connection(
            lambda: _Caller(request, tokens, each), "127.0.0.1", port
        )
        try:
            return await caller.reads_when_done
        finally:
            transport.close()

    async with asyncio.timeout(ROUND_TIMEOUT_S):
        reads = await asyncio.gather(*map(call, range(callers)))
    return Carried(callers * each, callers * each * tokens, sum(reads))


class _Caller(asyncio.Protocol):
    def __init__(self, request: bytes, tokens: int, requests: int) -> None:
        self.reads_when_done: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._request = request
        self._tokens = tokens
        self._requests_left = requests
        self._reads = 0
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append
        self._parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        transport.write(self._request)

    def data_received(self, data: bytes) -> None:
        self._reads += 1
        self._parser.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail("the connection was closed")

    def on_message_complete(self) -> None:
        status, body = self._parser.get_status_code(), b"".join(self._pieces)
        self._pieces.clear()
        self._requests_left -= 1
        if status != 200 or body.count(b" token") != self._tokens:
            self._fail(f"status {status} with {body[-200:]!r}")
        elif self._requests_left:
            self._transport.write(self._request)
        elif not self.reads_when_done.done():
            self.reads_when_done.set_result(self._reads)

    def _fail(self, cause: str) -> None:
        if not self.reads_when_done.done():
            self.reads_when_done.set_exception(WrongAnswer(cause))
