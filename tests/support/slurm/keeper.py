"""The process that holds a lab's namespaces, and clears up after it however the lab's maker ends.

Run as a script: keeper.py MAKER_PID FOLDER. It leaves when the maker dies, or on SIGTERM.
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import sys
import time

import psutil

CLONE_FS, CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWNET = 0x200, 0x20000, 0x4000000, 0x40000000
READY = "inside"

_libc = ctypes.CDLL(None, use_errno=True)


def system_call(name, *arguments):
    """Python has `unshare` and `setns` only from 3.12."""
    if getattr(_libc, name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def namespace_of(pid, kind):
    try:
        return os.stat(f"/proc/{pid}/ns/{kind}").st_ino
    except OSError:
        return None


def members(kind, namespace, but):
    found = []
    for pid in psutil.pids():
        if pid not in but and namespace_of(pid, kind) == namespace:
            with contextlib.suppress(psutil.NoSuchProcess):
                found.append(psutil.Process(pid))
    return found


def kill_all(find):
    """All are frozen first, so that none lives to report another's death."""
    while processes := find():
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
        time.sleep(0.01)


def stay_while_wanted(maker):
    """Says that it is ready, and returns on SIGTERM or when the process of this pidfd has died."""
    terminated, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGTERM, lambda *_: None)
    print(READY, flush=True)
    select.select([maker, terminated], [], [])


def _keep(maker_pid, folder):
    maker = os.pidfd_open(maker_pid)
    system_call("unshare", CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWNET)
    network = os.stat("/proc/self/ns/net").st_ino
    try:
        stay_while_wanted(maker)
    finally:
        kill_all(lambda: members("net", network, but=(os.getpid(), maker_pid)))
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _keep(int(sys.argv[1]), sys.argv[2])
