"""A model server that costs next to nothing: `python -m benchmarks.gateway.backend CHUNKS_PER_S FD...`."""

import asyncio
import json
import socket
import sys
import time

import httptools
import uvloop

MODEL = "bench/model"
PROMPT_TOKENS = 24
ANSWER_TOKENS = 16
"""Of an answer that is not streamed. A stream has `max_tokens`."""

_COMMON = {"id": "chatcmpl-" + "0" * 32, "created": 1_800_000_000, "model": MODEL}
_HEAD = b"HTTP/1.1 200 OK\r\ndate: Fri, 15 Jan 2027 08:00:00 GMT\r\nserver: uvicorn\r\n"
_STREAM_HEAD = _HEAD + b"content-type: text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked\r\n\r\n"


def _json(**fields: object) -> bytes:
    return json.dumps({**_COMMON, **fields}, separators=(",", ":")).encode()


def _usage(tokens: int) -> dict[str, int]:
    return {
        "prompt_tokens": PROMPT_TOKENS,
        "total_tokens": PROMPT_TOKENS + tokens,
        "completion_tokens": tokens,
    }


def _chunk(data: bytes) -> bytes:
    return b"%x\r\ndata: %b\n\n\r\n" % (len(data) + 8, data)


def _whole(body: bytes) -> bytes:
    return _HEAD + b"content-length: %d\r\ncontent-type: application/json\r\n\r\n%b" % (len(body), body)


_CHOICE = {"index": 0, "logprobs": None, "finish_reason": None}
_MESSAGE = {"role": "assistant", "content": " token" * ANSWER_TOKENS}
_ANSWER = _whole(
    _json(object="chat.completion", choices=[{**_CHOICE, "message": _MESSAGE}], usage=_usage(ANSWER_TOKENS))
)
_TOKEN = _chunk(_json(object="chat.completion.chunk", choices=[{**_CHOICE, "delta": {"content": " token"}}]))


class _Pacer:
    """Streams are spread over the milliseconds of a period, so that their chunks do not come in one burst."""

    def __init__(self, chunks_per_s: int) -> None:
        self._phases: list[set[_Connection]] = [set() for _ in range(max(1000 // chunks_per_s, 1))]
        self._has_streams = asyncio.Event()

    def add(self, stream: "_Connection") -> None:
        min(self._phases, key=len).add(stream)
        self._has_streams.set()

    async def run(self) -> None:
        while await self._has_streams.wait():
            due_s = time.monotonic()
            while any(self._phases):
                for phase in self._phases:
                    phase -= {stream for stream in phase if not stream.send_token()}
                    # After a stall it does not catch up, which would bunch each stream's chunks.
                    due_s = max(due_s + 0.001, time.monotonic() - 0.002)
                    await asyncio.sleep(due_s - time.monotonic())
            self._has_streams.clear()


class _Connection(asyncio.Protocol):
    def __init__(self, pacer: _Pacer) -> None:
        self._pacer = pacer
        self._parser = httptools.HttpRequestParser(self)
        self._body = self._ending = b""
        self._tokens_left = 0

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, piece: bytes) -> None:
        self._body += piece

    def on_message_complete(self) -> None:
        body, self._body = self._body, b""
        if not body:
            self._transport.write(_whole(b"{}"))
        elif b'"stream":true' not in body:
            self._transport.write(_ANSWER)
        else:
            request = json.loads(body)
            self._tokens_left = request["max_tokens"]
            self._ending = _chunk(b"[DONE]") + b"0\r\n\r\n"
            if (request.get("stream_options") or {}).get("include_usage"):
                self._ending = _chunk(_json(choices=[], usage=_usage(self._tokens_left))) + self._ending
            self._transport.write(_STREAM_HEAD)
            self._pacer.add(self)

    def send_token(self) -> bool:
        """Whether the stream goes on."""
        if self._transport.is_closing():
            return False
        self._tokens_left -= 1
        self._transport.write(_TOKEN if self._tokens_left else _TOKEN + self._ending)
        return self._tokens_left > 0


async def _serve(chunks_per_s: int, *listeners: int) -> None:
    pacer = _Pacer(chunks_per_s)
    for listener in listeners:
        await asyncio.get_running_loop().create_server(
            lambda: _Connection(pacer), sock=socket.socket(fileno=listener), backlog=4096
        )
    await pacer.run()


if __name__ == "__main__":
    uvloop.run(_serve(*map(int, sys.argv[1:])))
