"""What a step's killed runner leaves behind. Slurm finds it only where it tracks processes by cgroup."""

import os
import signal

from gpupool.runner.environment import MARKER_VARIABLE
from gpupool.runner.processes import Process, all_processes, read_process, send_signal, with_descendants


class Leftovers:
    """Known by their marker, or by the session that slurmstepd made for the step."""

    def __init__(self, marker: str, runner_pid: int) -> None:
        self._marker = f"{MARKER_VARIABLE}={marker}".encode()
        runner = read_process(runner_pid)
        # In a pid namespace of the step's own, the number would name another process here.
        self._runner = runner if runner and self._is_marked(runner) else None
        self._found: set[tuple[int, int]] = set()

    def kill_runner(self) -> None:
        if self._runner:
            send_signal(self._runner.identity, signal.SIGKILL)

    def sweep(self) -> bool:
        """Kills them, and says whether there were any."""
        since_ticks = self._runner.start_ticks if self._runner else 0
        alive = [each for each in all_processes() if each.start_ticks >= since_ticks and not each.is_dead]
        # A dying process loses its environment before it lets go of its GPU, so those once found are kept.
        roots = [each for each in alive if each.identity in self._found or self._belongs(each)]
        self._found = {each.identity for each in with_descendants(roots, alive)}
        for identity in self._found:
            send_signal(identity, signal.SIGKILL)
        return bool(self._found)

    def _belongs(self, process: Process) -> bool:
        if self._runner and process.session == self._runner.session != os.getsid(0):
            return process.pid != self._runner.parent and _is_ours(process)
        return self._is_marked(process)

    def _is_marked(self, process: Process) -> bool:
        try:
            with open(f"/proc/{process.pid}/environ", "rb") as environ:
                return self._marker in environ.read().split(b"\0")
        except OSError:
            return False


def _is_ours(process: Process) -> bool:
    try:
        return os.stat(f"/proc/{process.pid}").st_uid == os.geteuid()
    except OSError:
        return False
