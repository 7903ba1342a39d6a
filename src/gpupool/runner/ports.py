"""Ports for runs: free now, promised to no live run, and where outgoing connections will not take them."""

from __future__ import annotations

import _socket  # `socket` only adds enums and conveniences, and is slow to import
import errno
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_CANDIDATES = range(20000, 65536)
_FEWEST_CANDIDATES = 1000
_ATTEMPTS = 500


def bind_port(host: str, claim: Callable[[int], bool]) -> tuple[int, int]:
    """A port that `claim` accepted, and a socket's descriptor that is bound to it."""
    with open("/proc/sys/net/ipv4/ip_local_port_range") as file:
        low, high = map(int, file.read().split())
    below = range(_CANDIDATES.start, low)
    above = range(max(high + 1, _CANDIDATES.start), _CANDIDATES.stop)
    if len(below) + len(above) < _FEWEST_CANDIDATES:
        below, above = _CANDIDATES, range(0)
    for _ in range(_ATTEMPTS):
        # At random, so that two pools on one machine seldom want the same port.
        index = int.from_bytes(os.urandom(4)) % (len(below) + len(above))
        port = below[index] if index < len(below) else above[index - len(below)]
        bound = _socket.socket()
        try:
            bound.bind((host, port))
            if claim(port):
                return port, bound.detach()
        except OSError:
            continue
        finally:
            bound.close()
    raise OSError(errno.EADDRINUSE, "no free port was found")


def pick_port(claim: Callable[[int], bool]) -> int:
    # Free on every address, since the command may listen on any.
    port, fd = bind_port("", claim)
    os.close(fd)
    return port


def claim_until_exit(port: int) -> bool:
    """For runners that no launcher keeps apart. A server may load for minutes before it binds its port."""
    claim = _socket.socket(_socket.AF_UNIX)
    try:
        claim.bind(f"\0gpupool-port-{port}")
    except OSError:
        claim.close()
        return False
    claim.detach()
    return True
