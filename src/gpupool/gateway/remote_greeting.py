"""How a further gateway's link begins. After the answer, it carries the same messages as any link."""

import asyncio
import socket
from typing import Annotated

import msgspec

TIMEOUT_S = 10.0
MAX_LINE_BYTES = 4096

# A host that loses power sends no FIN. With these the kernel notices in about ten seconds.
_SOCKET_OPTIONS = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 4),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2),
    (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 10_000),
)


class Hello(msgspec.Struct):
    secret: str
    instance: str
    """Of the gateway's folder. It tells a return from a second gateway with the same credential."""
    url: Annotated[str, msgspec.Meta(max_length=300)]


class Answer(msgspec.Struct):
    refusal: str | None = None


def say(writer: asyncio.StreamWriter, message: Hello | Answer) -> None:
    for option in _SOCKET_OPTIONS:
        writer.get_extra_info("socket").setsockopt(*option)
    writer.write(msgspec.json.encode(message) + b"\n")
