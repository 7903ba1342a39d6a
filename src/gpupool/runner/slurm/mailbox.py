"""Where a holder takes orders: an abstract Unix socket, which leaves no file behind.

Anyone can bind such a name, so it ends at random, and each side checks the other's uid.
An order is one line, and so is its answer: ACCEPTED, or why not.
"""

from __future__ import annotations

import _socket
import os

from gpupool.runner.slurm import allocation
from gpupool.runner.slurm.peers import peer_uid

ACCEPTED = "accepted"


def new_address() -> str:
    return f"\0{_prefix()}{os.urandom(8).hex()}"


def find_addresses() -> set[str]:
    with open("/proc/net/unix", errors="replace") as table:
        names = {row.rstrip("\n").rpartition(" ")[2] for row in table}
    return {f"\0{name[1:]}" for name in names if name.startswith(f"@{_prefix()}")}


def is_own_user(connection: _socket.socket) -> bool:
    return peer_uid(connection) == os.geteuid()


def _prefix() -> str:
    return f"gpupool-holder-{allocation.job_id()}-"
