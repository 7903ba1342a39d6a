"""Which headers cross the gateway."""

from collections.abc import Sequence

Headers = Sequence[tuple[bytes, bytes]]

# Each side of the gateway frames its own messages, so Content-Length counts as one of these.
HOP_BY_HOP = frozenset(
    {
        b"connection",
        b"content-length",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"trailer",
        b"transfer-encoding",
        b"upgrade",
    }
)
_NOT_FOR_REPLICAS = HOP_BY_HOP | {b"authorization", b"expect", b"host", b"x-forwarded-for"}
_NOT_FOR_COUNTED_CALLS = _NOT_FOR_REPLICAS | {b"accept-encoding"}


def lines_for_replica(headers: Headers, connection: Sequence[str], key: bytes, is_counted: bool) -> bytes:
    """`connection` holds the values of the caller's Connection headers."""
    dropped = _NOT_FOR_COUNTED_CALLS if is_counted else _NOT_FOR_REPLICAS
    for value in connection:
        if value != "keep-alive":
            dropped = dropped | named_in(value.encode(errors="surrogateescape"))
    lines = lines_without(headers, dropped)
    if lines.find(key) >= 0:
        # Some clients repeat the key in a header of their own, such as X-Api-Key.
        lines = lines_without([header for header in headers if key not in header[1]], dropped)
    # Tokens cannot be read from a compressed answer.
    return lines + b"Accept-Encoding: identity\r\n" if is_counted else lines


def named_in(connection: bytes) -> frozenset[bytes]:
    """The headers that a Connection header makes hop-by-hop."""
    return frozenset(token.strip() for token in connection.lower().split(b","))


def lines_without(headers: Headers, dropped: frozenset[bytes]) -> bytes:
    return b"".join([b"%b: %b\r\n" % header for header in headers if header[0].lower() not in dropped])
