"""Parses one response of a replica as its bytes arrive."""

import httptools

from gpupool.gateway import limits
from gpupool.gateway.headers import HOP_BY_HOP, relocated, without_named


class ResponseReader:
    """The `on_` methods are httptools' callbacks."""

    def __init__(self, answers_head_request: bool) -> None:
        self.status = 0
        """0 until the final response's headers are complete."""
        self.has_body = not answers_head_request
        self.is_complete = False
        self.is_broken = False
        self.is_between_chunks = False
        self.leaves_connection_reusable = False
        self._forget_head()
        self._head_bytes = 0
        self._pieces: list[bytes] = []
        self._parser = httptools.HttpResponseParser(self)

    @property
    def ends_at_close(self) -> bool:
        return bool(self.status) and self.content_length is None and not self._is_chunked

    def header_lines(self) -> bytes:
        """Those that go on to the client."""
        lines = b"".join(self._lines)
        return without_named(lines, self._connection) if self._connection else lines

    def relocate(self, replica_host: bytes, prefix: bytes) -> None:
        lines = self._lines
        for at in range(0, len(lines), 4):
            if lines[at].lower() == b"location":
                lines[at + 2] = relocated(lines[at + 2], replica_host, prefix)

    def feed(self, data: bytes) -> bytes:
        """The part of the body that was in `data`, without its framing."""
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.is_broken = not self.is_complete
            self.leaves_connection_reusable = False
        if not self.status:
            self._head_bytes += len(data)
            self.is_broken |= self._head_bytes > limits.MAX_RESPONSE_HEAD_BYTES
        # Otherwise the next chunk's size line has begun.
        self.is_between_chunks &= data[-1:] == b"\n"
        body = b"".join(self._pieces)
        self._pieces.clear()
        return body

    def close(self) -> None:
        """The parser refers back to its reader; parting them spares the cycle collector."""
        del self._parser

    def _forget_head(self) -> None:
        self.reason = b""
        self.content_length: int | None = None
        self.is_event_stream = False
        self.is_encoded = self.has_location = False
        self._is_chunked = False
        self._lines: list[bytes] = []
        self._connection = b""

    def on_message_begin(self) -> None:
        # If this is a second answer to one request, the connection is out of step.
        self.leaves_connection_reusable = False

    def on_status(self, reason: bytes) -> None:
        if not self.status:
            self.reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status:
            return  # A trailer.
        if (lowered := name.lower()) not in HOP_BY_HOP:
            self._lines += (name, b": ", value, b"\r\n")
        match lowered:
            case b"content-length":
                self.content_length = int(value)
            case b"content-type":
                self.is_event_stream = value.lower().startswith(b"text/event-stream")
            case b"transfer-encoding":
                self._is_chunked = value.lower().rstrip().endswith(b"chunked")
            case b"content-encoding":
                self.is_encoded = value.lower().strip() != b"identity"
            case b"location":
                self.has_location = True
            case b"connection" if value != b"keep-alive":
                self._connection += b"," + value

    def on_headers_complete(self) -> None:
        if self.status:
            return
        status = self._parser.get_status_code()
        if status < 200:
            self._forget_head()
            return
        self.status = status
        self.has_body = self.has_body and status not in (204, 304)
        # The parser cannot know of a HEAD, and may go on waiting for a body.
        self.is_complete = not self.has_body

    def on_body(self, piece: bytes) -> None:
        if not self.is_complete:
            self._pieces.append(piece)

    def on_chunk_header(self) -> None:
        self.is_between_chunks = False

    def on_chunk_complete(self) -> None:
        self.is_between_chunks = True

    def on_message_complete(self) -> None:
        if self.status and not self.is_complete:
            self.is_complete = True
            self.leaves_connection_reusable = self._parser.should_keep_alive()
