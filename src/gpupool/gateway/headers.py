"""Which headers cross the gateway. Those that do are kept as whole lines."""

import re
from functools import lru_cache
from urllib.parse import quote

_LOCATION = re.compile(rb"(?:(?:https?:)?//(?P<host>[^/?#]*)|(?=/))(?P<rest>.*)", re.IGNORECASE)
# A server may name itself by the address that it listens on.
_OWN_HOSTS = frozenset({b"localhost", b"127.0.0.1", b"0.0.0.0", b"[::1]", b"[::]"})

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


@lru_cache(maxsize=1024)
def prefix_of(endpoint_name: str) -> bytes:
    return b"/endpoints/" + quote(endpoint_name, safe="").encode()


def relocated(location: bytes, replica_host: bytes, prefix: bytes) -> bytes:
    """A Location on the replica, as the caller can reach it. Any other stays as it is."""
    if not (found := _LOCATION.fullmatch(location.strip())):
        return location
    if found["host"] is not None and found["host"].lower() != replica_host.lower():
        host, _, port = found["host"].lower().rpartition(b":")
        if host not in _OWN_HOSTS or port != replica_host.rpartition(b":")[2]:
            return location
    rest = b"/" + found["rest"].removeprefix(b"/")
    # A service that heeds X-Forwarded-Prefix has added it already.
    has_prefix = rest.startswith(prefix) and rest[len(prefix) : len(prefix) + 1] in b"/?#"
    return rest if has_prefix else prefix + rest
