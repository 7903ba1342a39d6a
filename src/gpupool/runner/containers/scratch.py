"""A folder for each container, which says how to remove it. So one is not left behind by a dead runner.

A runner keeps its folder locked. The folder holds none of the run's variables.
"""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import time
from functools import partial

_PARENT = "/var/tmp"  # on disk, and kept across a restart, as containers are
_PREFIX = "gpupool-container-"
_REMOVAL = "removal.json"
_OWN_PATIENCE_S = 120.0
# For all others together, since a run keeps its GPUs meanwhile.
_OTHERS_PATIENCE_S = 10.0
_NOWHERE = subprocess.DEVNULL
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Scratch:
    def __init__(self) -> None:
        self.name = _PREFIX + os.urandom(8).hex()
        self.path = os.path.join(_PARENT, self.name)
        os.mkdir(self.path, 0o700)
        self._fd = os.open(self.path, _FOLDER_FLAGS)
        fcntl.flock(self._fd, fcntl.LOCK_EX)

    def record_removal(self, command: list[str], env: dict[str, str]) -> None:
        with open(os.path.join(self.path, _REMOVAL), "x") as file:
            json.dump({"command": command, "env": env}, file)

    def abandon(self) -> None:
        os.close(self._fd)


def clear_abandoned(awaited: str | None = None) -> None:
    """Returns only when `awaited` is gone, also if another process is the one that clears it."""
    if awaited:
        with contextlib.suppress(FileNotFoundError):
            _clear(awaited, _OWN_PATIENCE_S, is_awaited=True)
    deadline = time.monotonic() + _OTHERS_PATIENCE_S
    for name in os.listdir(_PARENT):
        if name.startswith(_PREFIX) and (left_s := deadline - time.monotonic()) > 0:
            with contextlib.suppress(OSError):  # another user's, or in use
                _clear(os.path.join(_PARENT, name), left_s, is_awaited=False)


def _clear(path: str, timeout_s: float, is_awaited: bool) -> None:
    fd = os.open(path, _FOLDER_FLAGS)
    try:
        if os.fstat(fd).st_uid != os.geteuid():
            return
        fcntl.flock(fd, fcntl.LOCK_EX | (0 if is_awaited else fcntl.LOCK_NB))
        if os.access(_REMOVAL, os.F_OK, dir_fd=fd):
            if not _remove_container(os.open(_REMOVAL, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=fd), timeout_s):
                return
        elif not is_awaited:
            return  # its runner may be just about to lock it
        shutil.rmtree(path, ignore_errors=True)
    finally:
        os.close(fd)


def _remove_container(record_fd: int, timeout_s: float) -> bool:
    """False if it was cut short, and is to be tried again. It also fails for one that never came to be."""
    try:
        with open(record_fd) as file:
            removal = json.load(file)
        if not (command := removal["command"]):
            return True
        remove = partial(subprocess.call, command, env=removal["env"], stdout=_NOWHERE, stderr=_NOWHERE)
        # When its monitor was killed, Podman 5 at first only notes that the container is dead.
        status = remove(timeout=timeout_s) and remove(timeout=timeout_s)
    except subprocess.TimeoutExpired:
        return False
    except (OSError, ValueError):
        return True
    return status >= 0
