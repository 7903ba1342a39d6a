"""A network namespace with nothing but loopback, so that no program under test can call out."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_INTERFACE_REQUEST = struct.Struct("16sh22x")


class Isolation:
    """Making one moves this process, and all that it starts from then on. Do it before any thread starts."""

    def __init__(self) -> None:
        user, group = os.geteuid(), os.getegid()
        if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET | (_CLONE_NEWUSER if user else 0)):
            cause = os.strerror(ctypes.get_errno())
            raise SystemExit(f"No network namespace can be made ({cause}). Run as root.")
        if user:
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"0 {user} 1")
            Path("/proc/self/gid_map").write_text(f"0 {group} 1")
        with socket.socket() as control:
            fcntl.ioctl(control, _SIOCSIFFLAGS, _INTERFACE_REQUEST.pack(b"lo", _IFF_UP))
        self._namespace = _present_namespace()

    def check(self) -> None:
        if _present_namespace() != self._namespace or live_interfaces() != ["lo"]:
            raise SystemExit("This is not the benchmark's own network namespace.")


def live_interfaces() -> list[str]:
    """Some kernels put dormant tunnels in every namespace."""
    with socket.socket() as control:

        def is_up(name: str) -> bool:
            answer = fcntl.ioctl(control, _SIOCGIFFLAGS, _INTERFACE_REQUEST.pack(name.encode(), 0))
            return bool(_INTERFACE_REQUEST.unpack(answer)[1] & _IFF_UP)

        return [name for _, name in socket.if_nameindex() if is_up(name)]


def _present_namespace() -> str:
    return os.readlink("/proc/thread-self/ns/net")
