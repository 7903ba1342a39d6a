"""The process that holds a site's network and mounts, and clears up after it however the site's maker ends.

Its arguments are MAKER_PID FOLDER CGROUP... It leaves when the maker dies, or on SIGTERM.
"""

import os
import shutil
import subprocess
import sys

from tests.support.hosts import cgroups
from tests.support.slurm.keeper import (
    CLONE_NEWNET,
    CLONE_NEWNS,
    kill_all,
    members,
    stay_while_wanted,
    system_call,
)


def _keep(maker_pid, folder, subtrees):
    maker = os.pidfd_open(maker_pid)
    outside = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    system_call("unshare", CLONE_NEWNS | CLONE_NEWNET)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    network = os.stat("/proc/self/ns/net").st_ino
    try:
        stay_while_wanted(maker)
    finally:
        kill_all(lambda: members("net", network, but=(os.getpid(), maker_pid)))
        try:
            cgroups.remove(subtrees)
        finally:
            system_call("setns", outside, CLONE_NEWNS)
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _keep(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
