"""A host that loses power sends no FIN. With these options the kernel notices in about ten seconds."""

import asyncio
import socket

_OPTIONS = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 4),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
    # Keep-alive is silent while sent data waits to be acknowledged.
    (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 10_000),
)


def notice_dead_peer(writer: asyncio.StreamWriter) -> None:
    for option in _OPTIONS:
        writer.get_extra_info("socket").setsockopt(*option)
