"""Turns a caller's bytes into requests. llhttp does the parsing, in its strict mode; this sets the limits."""

import httptools

from gpupool.gateway import limits, refusals
from gpupool.gateway.clients.request import Request
from gpupool.gateway.headers import HOP_BY_HOP, without_named

_NOTED_HEADERS = HOP_BY_HOP | {
    b"accept-encoding",
    b"authorization",
    b"content-type",
    b"expect",
    b"host",
    b"x-forwarded-for",
    b"x-forwarded-prefix",
    # WSGI and CGI servers cannot tell these from the two above.
    b"x_forwarded_for",
    b"x_forwarded_prefix",
}


class _TooManyRequests(Exception):
    pass


class RequestReader:
    """The `on_` methods are httptools' callbacks."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        """The one being served, then any that were pipelined behind it."""
        self.is_stopped = False
        self._parser = httptools.HttpRequestParser(self)
        self._request = Request()
        self._is_in_body = self._may_be_in_trailer = False
        self._target = self._connection = b""
        self._lines: list[bytes] = []
        self._bytes_without_progress = self._served_bytes = 0

    def feed(self, data: bytes) -> int:
        """Gives how much of `data` was not the body of the request being served."""
        self._served_bytes = 0
        rest = self._parse(data)
        while rest is not None:
            rest = self._parse(self._decline_upgrade(rest))
        return len(data) - self._served_bytes

    def most_held_bytes(self) -> int:
        """What the requests and the parser can be holding, but for the body of the request being served."""
        size_bytes = sum(each.head_bytes for each in self.requests)
        size_bytes += sum(len(each.early_body) for each in self.requests[1:])
        if self._target or self._may_be_in_trailer:
            # It began somewhere in the last read that made progress, which TLS can make longer than a read.
            size_bytes += self._bytes_without_progress + 2 * limits.READ_BYTES
        return size_bytes

    def _parse(self, data: bytes) -> bytes | None:
        """Gives what follows the head of a request that offers an upgrade, at which the parser stops."""
        self._bytes_without_progress += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            return data[upgrade.args[0] :]
        except httptools.HttpParserCallbackError as error:
            if isinstance(error.__context__, refusals.Refusal):
                self._refuse(error.__context__.with_traceback(None))
            elif isinstance(error.__context__, _TooManyRequests):
                self.requests[-1].keeps_connection = False
                self.is_stopped = True
            else:
                raise
        except httptools.HttpParserError:
            # Its message may quote the request, and so a key.
            broken_body = refusals.malformed_body("its HTTP framing is broken")
            self._refuse(broken_body if self._is_in_body else refusals.malformed_request())
        else:
            # The parser would gather an endless header, or trailer, without ever calling back.
            if self._bytes_without_progress > limits.MAX_REQUEST_HEAD_BYTES:
                self._refuse(refusals.head_too_large())
        return None

    def close(self) -> None:
        """The parser refers back to its reader; parting them spares the cycle collector."""
        if hasattr(self, "_parser"):
            del self._parser
        self.is_stopped = True

    def on_url(self, piece: bytes) -> None:
        if not self._is_in_body:
            self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._is_in_body:
            return  # A trailer.
        if (lowered := name.lower()) not in _NOTED_HEADERS:
            self._lines += (name, b": ", value, b"\r\n")
            return
        request = self._request
        match lowered:
            case b"host":
                pass
            case b"authorization":
                request.authorization = value
            case b"content-length":
                request.content_length = int(value)
            case b"content-type":
                request.content_type = value
                self._lines += (name, b": ", value, b"\r\n")
            case b"accept-encoding":
                request.accept_encoding_lines += b"%b: %b\r\n" % (name, value)
            case b"connection" if value != b"keep-alive":
                self._connection += b"," + value
            case b"expect":
                request.expects_continue = value.lower().strip() == b"100-continue"
            case b"transfer-encoding":
                if value.lower().strip() != b"chunked":
                    raise refusals.malformed_request()
                request.is_chunked = True

    def on_headers_complete(self) -> None:
        if self._is_in_body:
            return
        if len(self.requests) >= limits.MAX_PIPELINED_REQUESTS:
            raise _TooManyRequests
        request, parser, lines = self._request, self._parser, b"".join(self._lines)
        encodings = request.accept_encoding_lines
        request.head_bytes = len(lines) + len(encodings) + len(self._target) + len(request.authorization)
        if (
            request.head_bytes > limits.MAX_REQUEST_HEAD_BYTES
            or len(self._lines) // 4 + encodings.count(b"\n") > limits.MAX_REQUEST_HEADERS
        ):
            raise refusals.head_too_large()
        request.method = parser.get_method().decode()
        request.target = self._target.decode("utf-8", "surrogateescape")
        request.is_http_11 = parser.get_http_version() == "1.1"
        request.keeps_connection = parser.should_keep_alive()
        request.header_lines = without_named(lines, self._connection) if self._connection else lines
        self._target = self._connection = b""
        self._lines = []
        self._is_in_body = True
        self._bytes_without_progress = 0
        self.requests.append(request)

    def on_chunk_header(self) -> None:
        self._may_be_in_trailer = True

    def on_body(self, piece: bytes) -> None:
        self._may_be_in_trailer = False
        self._bytes_without_progress = 0
        request = self._request
        if request is self.requests[0]:
            self._served_bytes += len(piece)
        if request.on_body:
            request.on_body(piece)
        else:
            request.early_body += piece

    def on_message_complete(self) -> None:
        if not self._parser.should_upgrade():
            self._request.end(None)
            self._request = Request()
            self._is_in_body = self._may_be_in_trailer = False
            self._bytes_without_progress = 0

    def _decline_upgrade(self, rest: bytes) -> bytes:
        """Java's client offers HTTP/2 unasked. The parser then skips the body, so another must read it."""
        request = self._request
        if request.method == "CONNECT":
            request.keeps_connection = False
        framing = b"Content-Length: %d" % request.content_length
        if request.is_chunked:
            framing = b"Transfer-Encoding: chunked"
        self._parser = httptools.HttpRequestParser(self)
        return b"POST / HTTP/1.1\r\n%b\r\n\r\n%b" % (framing, rest)

    def _refuse(self, refusal: refusals.Refusal) -> None:
        self.is_stopped = True
        self._lines = []
        if not self._is_in_body:
            self.requests.append(self._request)
        self._request.end(refusal)
