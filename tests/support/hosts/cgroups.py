"""A subtree of its own in each of this machine's cgroup hierarchies."""

import contextlib
import os
import signal
import time
from pathlib import Path
from typing import NamedTuple

_ROOT = Path("/sys/fs/cgroup")
_REMOVAL_S = 30


class Subtree(NamedTuple):
    folder: Path
    mounted_at: str
    controllers: str
    """Empty in version 2."""

    def child(self, name):
        return self._replace(folder=self.folder / name)

    def create(self):
        self.folder.mkdir()
        parent = self.folder.parent
        if "cpuset" in self.controllers.split(","):
            for name in ("cpuset.cpus", "cpuset.mems"):
                (self.folder / name).write_text((parent / name).read_text())

    def delegate(self):
        """Version 2 gives children only the controllers that their parent hands down."""
        if not self.controllers:
            for name in (self.folder / "cgroup.controllers").read_text().split():
                (self.folder / "cgroup.subtree_control").write_text(f"+{name}")


def own():
    """Below this process where that can be, so that its limits hold for the hosts too."""
    if (_ROOT / "cgroup.controllers").exists():
        # In version 2, only the root can have both processes and children with controllers.
        return [Subtree(_ROOT, str(_ROOT), "")]
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        mount = _ROOT / (controllers.removeprefix("name=") or "unified")
        if (mount / "cgroup.procs").exists():
            # A container's mount may begin at its own cgroup.
            folder = mount / path.lstrip("/")
            found.append(Subtree(folder if folder.exists() else mount, str(mount), controllers))
    return found


def remove(folders):
    """With all that runs in them."""
    deadline_s = time.monotonic() + _REMOVAL_S
    while left := [Path(one) for top in folders for one, _, _ in os.walk(top, topdown=False)]:
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"these cgroups cannot be emptied: {left}")
        if not all([_try_to_remove(folder) for folder in left]):  # noqa: C419  Each must be tried.
            time.sleep(0.01)


def _try_to_remove(folder):
    try:
        for pid in filter(None, map(int, (folder / "cgroup.procs").read_text().split())):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        # What version 1 has frozen does not die.
        if (folder / "freezer.state").exists():
            (folder / "freezer.state").write_text("THAWED")
        folder.rmdir()
    except OSError:
        return False
    return True
