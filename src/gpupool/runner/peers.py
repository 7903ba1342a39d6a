"""Who is at the other end of a Unix socket, as the kernel says."""

import _socket
import sys

_UCRED_BYTES = 12


def peer_uid(connection: _socket.socket) -> int:
    pid_uid_gid = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, _UCRED_BYTES)
    return int.from_bytes(pid_uid_gid[4:8], sys.byteorder)
