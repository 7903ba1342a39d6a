"""Takes a home for one control plane, and gives up root."""

import fcntl
import os
import pwd
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gpupool
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.home import Home


def refuse_if_running(home: Home) -> None:
    if (pid := home.control_plane_pid()) is not None:
        raise Unavailable(
            f"a pool is already running in {home.root} (pid {pid}). Change its policy with "
            "`gpupool apply -f FILE`, stop it with `gpupool down`, or give another pool its own GPUPOOL_HOME"
        )


def refuse_if_half_restored(home: Home) -> None:
    if home.restoring.exists():
        raise Unavailable(f"a restore into {home.root} was cut short. Run `gpupool restore --replace` again")


def service_account(home: Home, name: str) -> pwd.struct_passwd:
    """Checks all that a shared pool needs before anything is created."""
    if os.geteuid() != 0:
        raise InvalidInput(
            "a shared pool is started by root, which it then gives up: `sudo gpupool up --shared`"
        )
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        raise InvalidInput(
            f"a shared pool's control plane runs as the Unix user '{name}', who does not exist. "
            f"Create it (`useradd --system {name}`), or name another with --service-user"
        ) from None
    if account.pw_uid == 0:
        raise InvalidInput("the service user cannot be root")
    needed = {
        home.root.parent: "Choose another GPUPOOL_HOME, such as /var/lib/gpupool",
        Path(sys.executable).resolve(): "Install gpupool on a Python that they can, such as the system's",
        Path(gpupool.__file__).resolve(): "Install gpupool where they can, such as under /opt",
    }
    for path, advice in needed.items():
        for folder in (path, *path.parents):
            if folder.is_dir() and not folder.stat().st_mode & stat.S_IXOTH:
                raise InvalidInput(f"the users of a shared pool cannot enter {folder}. {advice}")
    return account


def occupy(home: Home, service: pwd.struct_passwd | None) -> int:
    """The lock is held until its descriptor is closed, or the process ends, however it ends."""
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if home.root.stat().st_uid != os.geteuid():
        raise InvalidInput(f"{home.root} belongs to another user. Choose another GPUPOOL_HOME")
    lock = os.open(home.lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(lock)
        refuse_if_running(home)
        raise
    home.root.chmod(0o755 if service else 0o700)
    home.control.mkdir(mode=0o700, exist_ok=True)
    if service:
        os.chown(home.control, service.pw_uid, service.pw_gid, follow_symlinks=False)
    return lock


def become(service: pwd.struct_passwd) -> None:
    os.setgroups([])
    os.setgid(service.pw_gid)
    os.setuid(service.pw_uid)


@contextmanager
def acting_as(service: pwd.struct_passwd | None) -> Iterator[None]:
    """For a while, and in all threads. Root must not follow links that the service user may have laid."""
    if service is None:
        yield
        return
    groups, gid = os.getgroups(), os.getegid()
    os.setgroups([])
    os.setegid(service.pw_gid)
    os.seteuid(service.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)
