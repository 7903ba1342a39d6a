"""A cgroup below the caller's own in each hierarchy, for the real kubelet to take as its root."""

import contextlib
import os
import signal
import time
from pathlib import Path


def hierarchies():
    """{controllers: where they are mounted}. Version 2 has the empty name."""
    mounts = [line.split()[1:4] for line in Path("/proc/self/mounts").read_text().splitlines()]
    return {
        controllers: Path(place)
        for controllers in _own()
        for place, kind, options in mounts
        if kind == ("cgroup" if controllers else "cgroup2")
        and set(controllers.split(",")) <= {"", *options.split(",")}
    }


def folders(name):
    own = _own()
    return [place / own[controllers].lstrip("/") / name for controllers, place in hierarchies().items()]


def create(name):
    for folder in folders(name):
        folder.mkdir()
        # A new cpuset is empty, and so takes no process.
        for setting in ("cpuset.cpus", "cpuset.mems"):
            if (folder / setting).exists():
                (folder / setting).write_text((folder.parent / setting).read_text())


def kill_below(name):
    """Kills what is in the cgroups below it, which are containers, and says whether there was any."""
    pids = set()
    for top in folders(name)[:1]:
        for folder, _, _ in list(os.walk(top))[1:]:
            with contextlib.suppress(OSError):
                pids.update(map(int, Path(folder, "cgroup.procs").read_text().split()))
    # What this PID namespace cannot see is listed as 0.
    for pid in pids - {0}:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return bool(pids)


def remove(name):
    """A cgroup is busy for a moment after its last process was killed."""
    deadline = time.monotonic() + 30
    for top in folders(name):
        while top.exists():
            try:
                for folder, _, _ in os.walk(top, topdown=False):
                    os.rmdir(folder)
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)


def _own():
    return dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
