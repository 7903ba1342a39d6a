"""Where a holder takes orders, and a task visits: abstract Unix sockets, which leave no file behind.

Anyone can bind such a name, so it ends at random, and each side checks the other's uid.
An order is one line, and so is its answer: ACCEPTED, or why not.
"""

from __future__ import annotations

import _socket
import os

from gpupool.runner.peers import peer_uid
from gpupool.runner.slurm import allocation

ACCEPTED = "accepted"


def holder_prefix() -> str:
    return f"gpupool-holder-{allocation.job_id()}-"


def door_prefix(run_id: str, rank: int) -> str:
    return f"gpupool-door-{allocation.job_id()}-{run_id[-48:]}-{rank}-"


def new_address(prefix: str) -> str:
    return f"\0{prefix}{os.urandom(8).hex()}"


def connect(prefix: str) -> _socket.socket | None:
    with open("/proc/net/unix", errors="replace") as table:
        names = {row.rstrip("\n").rpartition(" ")[2] for row in table}
    for name in (name for name in names if name.startswith(f"@{prefix}")):
        connection = _socket.socket(_socket.AF_UNIX)
        # A stranger's socket with a full backlog must not hold this up.
        connection.setblocking(False)
        if connection.connect_ex(f"\0{name[1:]}") == 0 and is_own_user(connection):
            return connection
        connection.close()
    return None


def is_own_user(connection: _socket.socket) -> bool:
    return peer_uid(connection) == os.geteuid()
