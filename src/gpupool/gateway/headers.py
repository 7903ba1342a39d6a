"""Which headers cross the gateway. Those that do are kept as whole lines."""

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


def without_named(lines: bytes, connection: bytes) -> bytes:
    """Leave out the headers that a Connection header makes hop-by-hop."""
    named = {token.strip() for token in connection.lower().split(b",")}
    return b"".join([line for line in lines.splitlines(True) if line.partition(b":")[0].lower() not in named])


def without_secret(lines: bytes, secret: bytes) -> bytes:
    """Some clients repeat their key in a header of their own, such as X-Api-Key."""
    if lines.find(secret) < 0:
        return lines
    return b"".join([line for line in lines.splitlines(True) if secret not in line.partition(b":")[2]])
