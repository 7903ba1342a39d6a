"""The way that nearly all of a stream's chunks take, since they are most of what a gateway does."""

import asyncio

from gpupool.gateway.counting.events import USAGE_MARK, StreamCounter

_LONGEST_CHUNK_BYTES = 2048
# The size lines that can begin a read of each length, if that read is exactly one chunk.
_SIZE_LINES = {
    len(b"%x" % size) + size + 4: (b"%x\r\n" % size, b"%X\r\n" % size)
    for size in range(4, _LONGEST_CHUNK_BYTES)
}


class Shortcut:
    """Only for use between chunks and between events, and when the client gets chunks too."""

    __slots__ = ("_client", "_counter", "_token_mark")

    def __init__(self, counter: StreamCounter, client: asyncio.Transport) -> None:
        self._counter = counter
        self._token_mark = counter.token_mark
        self._client = client

    def relay(self, data: bytes) -> bool:
        """One whole chunk of whole events without usage goes on as it is, unseen by the HTTP parser."""
        if (
            data.startswith(_SIZE_LINES.get(len(data), ()))
            and data.endswith(b"}\n\n\r\n")
            and data.find(USAGE_MARK) < 0
            and not self._client.is_closing()
        ):
            self._counter.events += data.count(self._token_mark)
            self._client.write(data)
            return True
        return False
