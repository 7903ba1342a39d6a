"""A cgroup for each task on real GPUs: it confines the task to its devices, and nothing can leave it."""

import contextlib
import errno
import logging
import os
import signal
import stat
from collections.abc import Iterable
from pathlib import Path

from gpupool.engines.local.launcher.children import fork
from gpupool.engines.local.launcher.device_filter import NVIDIA_MAJOR, attach_device_filter

_logger = logging.getLogger(__name__)


def find_hierarchy() -> str | None:
    for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
        _, path, kind, *_ = line.split()
        if kind == "cgroup2" and os.access(path, os.W_OK):
            return path
    return None


def confine(cgroup: str, pid: int, allowed_minors: Iterable[int]) -> None:
    os.mkdir(cgroup, 0o755)
    fd = os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY)
    try:
        attach_device_filter(fd, allowed_minors)
    finally:
        os.close(fd)
    Path(cgroup, "cgroup.procs").write_text(str(pid))


def try_to_remove(cgroup: str) -> bool:
    """True once it is gone. Until then each call kills what is in it."""
    try:
        os.rmdir(cgroup)
    except FileNotFoundError:
        return True
    except OSError as error:
        if error.errno != errno.EBUSY:
            _logger.warning("cannot remove %s: %s", cgroup, error)
            return True
        with contextlib.suppress(OSError):
            _kill_members(Path(cgroup))
        return False
    return True


def _kill_members(cgroup: Path) -> None:
    if (cgroup / "cgroup.kill").exists():
        (cgroup / "cgroup.kill").write_text("1")
    else:  # before Linux 5.14
        for pid in (cgroup / "cgroup.procs").read_text().split():
            os.kill(int(pid), signal.SIGKILL)
    # A job that runs as root may have made cgroups of its own.
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


def working_hierarchy(folder_fd: int) -> str | None:
    """Where tasks' cgroups go, if a trial shows one GPU's device allowed and another's denied."""
    hierarchy = find_hierarchy()
    if os.geteuid() != 0 or hierarchy is None:
        _logger.info("isolation is advisory: it takes root and a writable cgroup v2 hierarchy")
        return None
    cgroup = f"{hierarchy}/gpupool-probe-{os.urandom(8).hex()}"
    devices = ("probe-allowed", "probe-denied")

    def try_devices() -> None:
        for minor, name in enumerate(devices):
            os.mknod(name, stat.S_IFCHR | 0o600, os.makedev(NVIDIA_MAJOR, minor), dir_fd=folder_fd)
        confine(cgroup, os.getpid(), [0])
        # `access` passes through the same filter as `open`, and wakes no driver.
        if [os.access(name, os.R_OK, dir_fd=folder_fd) for name in devices] != [True, False]:
            raise OSError("the device filter has no effect")

    _remove_files(folder_fd, devices)
    _, status = os.waitpid(fork(try_devices, [folder_fd]), 0)
    _remove_files(folder_fd, devices)
    try_to_remove(cgroup)
    _logger.info("isolation is %s", "advisory: the trial above failed" if status else "enforced")
    return None if status else hierarchy


def _remove_files(folder_fd: int, names: Iterable[str]) -> None:
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder_fd)
