"""Private mount, network and UTS namespaces, with a folder that lives as long as they do."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.needs import missing
from tests.support.slurm import keeper

_KINDS = ("net", "uts", "mnt")


@dataclass(frozen=True)
class Namespaces:
    keeper_pid: int
    folder: Path

    def outside(self, path):
        """A way to a path that exists only inside."""
        return Path(f"/proc/{self.keeper_pid}/root{path}")

    def prefix(self, uts=None):
        """`uts` is a file inside that holds another UTS namespace."""
        own = f"/proc/{self.keeper_pid}/ns"
        uts = self.outside(uts) if uts else f"{own}/uts"
        return ["nsenter", f"--mount={own}/mnt", f"--net={own}/net", f"--uts={uts}"]

    def processes(self, uts=None):
        """Everything inside, but for the keeper and this process."""
        kind, file = ("uts", self.outside(uts)) if uts else ("net", f"/proc/{self.keeper_pid}/ns/net")
        return keeper.members(kind, os.stat(file).st_ino, but=(self.keeper_pid, os.getpid()))

    @contextlib.contextmanager
    def entered(self):
        """Moves the calling thread. Threads and processes that it starts meanwhile stay inside."""
        with contextlib.ExitStack() as stack:
            here, there = (
                [stack.enter_context(open(f"/proc/{who}/ns/{kind}", "rb")) for kind in _KINDS]
                for who in ("thread-self", self.keeper_pid)
            )
            cwd = os.getcwd()
            stack.callback(_move_thread, here, cwd)
            _move_thread(there, cwd)
            yield


@contextlib.contextmanager
def private_namespaces():
    folder = Path(tempfile.mkdtemp(prefix="gpupool-slurm-")).resolve()
    folder.chmod(0o755)
    command = [sys.executable, "-P", keeper.__file__, str(os.getpid()), folder]
    # A session of its own, so that it outlives a signal to our process group.
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, cwd="/", start_new_session=True
    ) as process:
        try:
            if process.stdout.readline().strip() != keeper.READY:
                shutil.rmtree(folder)
                missing("needs private mount, network and UTS namespaces")
            namespaces = Namespaces(process.pid, folder)
            subprocess.run([*namespaces.prefix(), "mount", "--make-rprivate", "/"], check=True)
            yield namespaces
        finally:
            process.terminate()


def _move_thread(namespaces, cwd):
    # A thread that shares its root and cwd with another cannot change its mount namespace.
    keeper.system_call("unshare", keeper.CLONE_FS)
    for namespace in namespaces:
        keeper.system_call("setns", namespace.fileno(), 0)
    with contextlib.suppress(FileNotFoundError):
        os.chdir(cwd)
