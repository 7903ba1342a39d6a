"""Ports for runs: free now, promised to no live run, and where outgoing connections will not take them."""

import errno
import random
import socket
from pathlib import Path

_CANDIDATES = range(20000, 65536)
_FEWEST_CANDIDATES = 1000
_ATTEMPTS = 500


class Ports:
    def __init__(self) -> None:
        low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
        outside = [port for port in _CANDIDATES if not low <= port <= high]
        self._candidates = outside if len(outside) >= _FEWEST_CANDIDATES else list(_CANDIDATES)

    def bind(self, host: str, promised: set[int]) -> socket.socket:
        """At random, so that two pools on one machine seldom want the same port."""
        for port in (random.choice(self._candidates) for _ in range(_ATTEMPTS)):
            if port in promised:
                continue
            bound = socket.socket()
            try:
                bound.bind((host, port))
            except OSError:
                bound.close()
                continue
            promised.add(port)
            return bound
        raise OSError(errno.EADDRINUSE, "no free port was found")

    def pick(self, promised: set[int]) -> int:
        # Free on every address, since the command may listen on any.
        with self.bind("", promised) as bound:
            return int(bound.getsockname()[1])
