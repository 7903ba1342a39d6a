"""The process that holds a lab's namespaces, and clears up after it however the lab's maker ends.

Run as a module, with MAKER_PID and FOLDER. It leaves when the maker dies, or on SIGTERM.
"""

import os
import shutil
import sys
from pathlib import Path

from tests.support.kubernetes import cgroups
from tests.support.slurm.keeper import (
    CLONE_NEWNET,
    kill_all,
    members,
    namespace_of,
    stay_while_wanted,
    system_call,
)

CLONE_NEWIPC = 0x8000000


def _keep(maker_pid, folder):
    maker = os.pidfd_open(maker_pid)
    # Pods leave the lab's network, so its IPC namespace is what marks them.
    system_call("unshare", CLONE_NEWNET | CLONE_NEWIPC)
    marks = {kind: namespace_of("self", kind) for kind in ("net", "ipc")}
    spared = (os.getpid(), maker_pid)
    try:
        stay_while_wanted(maker)
    finally:
        kill_all(lambda: [one for kind, mark in marks.items() for one in members(kind, mark, spared)])
        shutil.rmtree(folder, ignore_errors=True)
        cgroups.remove(folder.name)


if __name__ == "__main__":
    _keep(int(sys.argv[1]), Path(sys.argv[2]))
