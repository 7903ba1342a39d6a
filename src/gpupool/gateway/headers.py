"""Which headers cross the gateway."""

from collections.abc import Sequence

Headers = Sequence[tuple[bytes, bytes]]

# Each side of the gateway frames its own messages, so Content-Length counts as one of these.
_HOP_BY_HOP = frozenset(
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
_NOT_FOR_REPLICAS = _HOP_BY_HOP | {b"authorization", b"expect", b"host", b"x-forwarded-for"}


def lines_for_replica(headers: Headers, key: bytes) -> bytes:
    # Some clients repeat the key in a header of their own, such as X-Api-Key.
    return _lines([header for header in headers if key not in header[1]], _NOT_FOR_REPLICAS)


def lines_for_client(headers: Headers) -> bytes:
    return _lines(headers, _HOP_BY_HOP)


def _lines(headers: Headers, dropped: frozenset[bytes]) -> bytes:
    for name, value in headers:
        if name.lower() == b"connection":
            dropped = dropped.union(token.strip() for token in value.lower().split(b","))
    return b"".join([b"%b: %b\r\n" % header for header in headers if header[0].lower() not in dropped])
