"""A private network with a bridge for pods, and a folder and daemons that live as long as it does."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.kubernetes import keeper, programs, site
from tests.support.needs import missing
from tests.support.slurm.keeper import READY, system_call
from tests.support.waiting import eventually

# A bridge would change its hardware address, and lose its carrier, as pods come and go.
_LINKS = f"""
link set lo up
link add {site.BRIDGE} address 02:00:00:00:00:01 up type bridge
link add name anchor master {site.BRIDGE} up type veth peer name anchor-end
link set anchor-end up
address add {site.ADDRESS}/16 dev {site.BRIDGE}
route add local {site.STAND_IN_NODES} dev lo
"""


@contextlib.contextmanager
def private_network():
    programs.ip()
    folder = Path(tempfile.mkdtemp(prefix="gpupool-kubernetes-")).resolve()
    folder.chmod(0o755)
    command = [sys.executable, "-m", keeper.__name__, str(psutil.Process().pid), folder]
    # A session of its own, so that it outlives a signal to our process group.
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, cwd=site.CHECKOUT, start_new_session=True
    ) as process:
        try:
            if process.stdout.readline().decode().strip() != READY:
                shutil.rmtree(folder)
                missing("needs private network and IPC namespaces")
            network = Network(process.pid, folder)
            network.run(["ip", "-batch", "-"], stdin=_LINKS)
            yield network
        finally:
            process.terminate()


class Network:
    def __init__(self, keeper_pid, folder):
        self.folder = folder
        self._namespaces = f"/proc/{keeper_pid}/ns"
        self._daemons = {}

    @contextlib.contextmanager
    def entered(self):
        """Moves the calling thread. Threads and processes that it starts meanwhile stay inside."""
        with open("/proc/thread-self/ns/net", "rb") as here, open(f"{self._namespaces}/net", "rb") as there:
            system_call("setns", there.fileno(), 0)
            try:
                yield
            finally:
                system_call("setns", here.fileno(), 0)

    def run(self, command, stdin=None, check=True, cwd=None):
        """With none of this process's environment."""
        done = subprocess.run(
            ["nsenter", f"--net={self._namespaces}/net", f"--ipc={self._namespaces}/ipc", *map(str, command)],
            env={"PATH": site.PATH, "HOME": str(self.folder), "LANG": "C.UTF-8"},
            input=stdin or "",
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not check or done.returncode == 0, f"{command} gave {done.returncode}: {done.stderr}"
        return done

    def spawn(self, name, command):
        """Starts a daemon that is not our child, so that tests which count or reap children never see it."""
        detach = ["sh", "-c", 'setsid "$@" >>"$0" 2>&1 </dev/null & echo $!', self.folder / f"{name}.out"]
        self._daemons[name] = psutil.Process(int(self.run([*detach, *command], cwd=site.CHECKOUT).stdout))

    def daemon(self, name):
        return self._daemons[name]

    def kill(self, name):
        process = self._daemons.pop(name)
        process.kill()
        eventually(lambda: not _is_up(process), f"{name} to end")

    def await_that(self, probe, what):
        """Gives up at once when a daemon has ended, and shows the daemons' last words."""

        def is_so():
            for name, process in self._daemons.items():
                assert _is_up(process), f"{name} ended"
            return probe()

        try:
            return eventually(is_so, what, timeout_s=100)
        except AssertionError as error:
            error.add_note(self.log_tails())
            raise

    def log_tails(self):
        logs = sorted(self.folder.glob("*.out"))
        tails = {log.stem: log.read_text(errors="replace").splitlines()[-12:] for log in logs}
        return "\n".join(f"{name}: {line[:400]}" for name, lines in tails.items() for line in lines)


def _is_up(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        # Its first thread can be a zombie while the others still hold its port.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    return False
