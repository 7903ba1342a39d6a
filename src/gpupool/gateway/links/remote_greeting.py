"""How a further gateway's link begins. After the answer, it carries the same messages as any link."""

import asyncio
from typing import Annotated

import msgspec

from gpupool.gateway.keepalive import notice_dead_peer

TIMEOUT_S = 10.0
MAX_LINE_BYTES = 4096


class Hello(msgspec.Struct):
    secret: str
    instance: str
    """Of the gateway's folder. It tells a return from a second gateway with the same credential."""
    url: Annotated[str, msgspec.Meta(max_length=300)]


class Answer(msgspec.Struct):
    refusal: str | None = None


def say(writer: asyncio.StreamWriter, message: Hello | Answer) -> None:
    notice_dead_peer(writer)
    writer.write(msgspec.json.encode(message) + b"\n")
