"""Unix users for tests of a shared pool, in a private mount namespace, so that the host is not changed.

    with unix_users() as world:
        world.run(["id"], user="alice")
        subprocess.Popen([*world.prefix(), "gpupool", "up"])        # as root, inside

Inside, this Python, the checkout and `world.scratch` are readable by everyone: a private folder above
any of them is covered by an open one that holds only the way down. `scratch` is the same inside and out.
"""

import contextlib
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.needs import missing, need_root

SERVICE_USER = "gpupool"
UIDS = {SERVICE_USER: 961, "alice": 61001, "bob": 61002, "chat": 61003, "carol": 61004}
SHARED_GROUP, SHARED_GID = "research", 61100
"""A supplementary group of alice and bob."""

_CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class UnixUsers:
    holder_pid: int
    scratch: Path

    def home(self, user):
        return self.scratch / "home" / user

    def prefix(self, user="root", cwd=None):
        """Runs the command that follows it inside, in the same process."""
        enter = [
            "nsenter",
            f"--mount=/proc/{self.holder_pid}/ns/mnt",
            "env",
            f"--chdir={cwd or self.scratch}",
        ]
        if user == "root":
            return enter
        identity = [f"HOME={self.home(user)}", f"USER={user}", f"LOGNAME={user}"]
        return [
            *enter,
            *identity,
            "setpriv",
            f"--reuid={UIDS[user]}",
            f"--regid={UIDS[user]}",
            "--init-groups",
        ]

    def run(self, command, user="root", cwd=None, **options):
        return subprocess.run([*self.prefix(user, cwd), *command], capture_output=True, text=True, **options)

    def processes(self):
        """Everything that runs inside, but for the holder."""
        namespace = _mount_namespace(self.holder_pid)
        assert namespace not in (None, _mount_namespace(os.getpid()))
        inside = (each for each in psutil.process_iter() if _mount_namespace(each.pid) == namespace)
        return [each for each in inside if each.pid != self.holder_pid]


@contextlib.contextmanager
def unix_users():
    """On leaving, whatever was started inside and still runs is killed."""
    need_root("to act as other Unix users")
    if absent := [tool for tool in ("unshare", "nsenter", "setpriv", "mount") if not shutil.which(tool)]:
        missing(f"needs {', '.join(absent)}")
    with tempfile.TemporaryDirectory(prefix="gpupool-users-") as folder:
        base = Path(folder).resolve()
        base.chmod(0o755)
        command = ["unshare", "--mount", "--propagation=private", "sh", "-c", "echo inside; exec cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            if holder.stdout.readline() != b"inside\n":
                missing("needs a private mount namespace")
            world = UnixUsers(holder.pid, base / "scratch")
            try:
                add_users(world, base)
                open_the_way(world, base)
                yield world
            finally:
                while inside := world.processes():
                    for process in inside:
                        with contextlib.suppress(psutil.NoSuchProcess):
                            process.kill()


def _mount_namespace(pid):
    try:
        return os.readlink(f"/proc/{pid}/ns/mnt")
    except OSError:
        return None


def _mount(world, *arguments):
    world.run(["mount", "--no-mtab", *arguments], check=True)


def add_users(world, base):
    """`world` is anything with the `run`, `scratch` and `home` of `UnixUsers`."""
    passwd = ["root:x:0:0::/root:/bin/sh", "daemon:x:1:1::/:/bin/false", "nobody:x:65534:65534::/:/bin/false"]
    group = ["root:x:0:", "daemon:x:1:", "nogroup:x:65534:", f"{SHARED_GROUP}:x:{SHARED_GID}:alice,bob"]
    for folder in (world.scratch, world.scratch / "home"):
        folder.mkdir()
        folder.chmod(0o755)
    for name, uid in UIDS.items():
        world.home(name).mkdir(0o700)
        os.chown(world.home(name), uid, uid)
        passwd.append(f"{name}:x:{uid}:{uid}::{world.home(name)}:/bin/sh")
        group.append(f"{name}:x:{uid}:")
    for name, lines in (("passwd", passwd), ("group", group)):
        (base / name).write_text("\n".join(lines) + "\n")
        (base / name).chmod(0o644)
        _mount(world, "--bind", base / name, f"/etc/{name}")


def open_the_way(world, base, covers=None):
    """Python and the checkout get mounted below `covers`, so never delete that folder from inside."""
    wanted = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, _CHECKOUT, base)}
    behind = {}
    for path in sorted(wanted):
        closed = [parent for parent in path.parents if not parent.stat().st_mode & stat.S_IXOTH]
        if closed and not wanted.intersection(path.parents):
            behind.setdefault(closed[-1], []).append(path)
    for number, (closed, paths) in enumerate(behind.items()):
        cover = (covers or base) / f"cover-{number}"
        for path in paths:
            way_down = cover / path.relative_to(closed)
            world.run(["sh", "-c", 'umask 022; mkdir -p "$0"', way_down], check=True)
            _mount(world, "--bind", path, way_down)
        _mount(world, "--rbind", cover, closed)
