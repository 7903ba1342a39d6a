"""Whether the socket that listens on a port belongs to the command's own processes."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gpupool.runner.processes import Process

_LISTEN_STATE = "0A"
# Those that take a connection to 127.0.0.1, as a little-endian kernel prints them:
# 0.0.0.0 and ::, then 127.0.0.1 and ::ffff:127.0.0.1.
_WILDCARD_ADDRESSES = ("00000000", "0" * 32)
_LOOPBACK_ADDRESSES = (*_WILDCARD_ADDRESSES, "0100007F", "0000000000000000FFFF00000100007F")


class Listener:
    def __init__(self, port: int, processes: Callable[[], list[Process]]) -> None:
        self._processes = processes
        self._addresses = {f"{address}:{port:04X}" for address in _LOOPBACK_ADDRESSES}
        self._held: dict[str, str] = {}
        self.is_everywhere = False
        """Whether the socket that `is_ours` found takes connections from other machines."""

    def is_ours(self) -> bool:
        """Once the socket is found, one `readlink` shows that it is still held."""
        if self._held and all(_target(path) == name for name, path in self._held.items()):
            return True
        listening = self._listening_sockets()
        self.is_everywhere = any(address in _WILDCARD_ADDRESSES for address in listening.values())
        held = _find_descriptors(set(listening), self._processes()) if listening else {}
        self._held = held if len(held) == len(listening) else {}
        return bool(self._held)

    def _listening_sockets(self) -> dict[str, str]:
        addresses = {}
        for table in ("/proc/net/tcp", "/proc/net/tcp6"):
            if not os.path.exists(table):
                continue
            with open(table) as rows:
                next(rows)
                for row in rows:
                    fields = row.split()
                    if fields[3] != _LISTEN_STATE:
                        break  # listeners come first, and a busy machine has a great many others
                    if fields[1] in self._addresses:
                        addresses[f"socket:[{fields[9]}]"] = fields[1].partition(":")[0]
        return addresses


def _find_descriptors(sockets: set[str], processes: list[Process]) -> dict[str, str]:
    held = {}
    for process in processes:
        folder = f"/proc/{process.pid}/fd"
        try:
            paths = [f"{folder}/{fd}" for fd in os.listdir(folder)]
        except OSError:
            continue
        for path in paths:
            if (name := _target(path)) in sockets:
                held[name] = path
        if len(held) == len(sockets):
            break
    return held


def _target(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""
