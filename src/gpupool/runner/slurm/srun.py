"""One step of this job, from the side that starts it. `step` describes what the two say."""

from __future__ import annotations

import os

from gpupool.runner.slurm import allocation
from gpupool.runner.slurm.interpreter import PROGRAM
from gpupool.runner.slurm.lines import LineReader, LineWriter

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable

    from gpupool.runner.loop import Loop
else:
    import _signal as signal

# The batch script's own SLURM_* variables would act as srun's options, and its GPUs as the step's.
_KEPT_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "LC_ALL", "SLURM_CONF", "SLURM_CONF_SERVER")
# Said outright, since a site's defaults may differ.
_OPTIONS = ("--quiet", "--mpi=none", "--cpu-bind=none", "--chdir=/", "--wait=0", "--kill-on-bad-exit=1")
_KEPT_COMPLAINTS = 3
HARMLESS_COMPLAINT = "cluster configuration lacks support for cpu binding"


class Arrival:
    """A task's `here`."""

    def __init__(self, fields: list[str]) -> None:
        self.rank, self.can_start, self.pid, self.master_port = map(int, fields[:4])
        self.host, self.srun_address = fields[4:]


class Ending:
    """A task's `ended`."""

    def __init__(self, fields: list[str]) -> None:
        self.rank, self.outcome, self.exited_ms, self.is_taken = map(int, fields)


class Srun:
    """`on_exit` gets words for why a task may be missing. It is called even if srun cannot be run."""

    def __init__(
        self,
        loop: Loop,
        options: list[str],
        env: dict[str, str],
        on_arrival: Callable[[Arrival], None],
        on_ending: Callable[[Ending], None],
        on_exit: Callable[[str], None],
    ) -> None:
        self._on_arrival = on_arrival
        self._on_ending = on_ending
        self._on_exit = on_exit
        self._complaints: list[str] = []
        self._pid: int | None = None
        (stdin, orders), (answers, stdout), (complaints, stderr) = os.pipe(), os.pipe(), os.pipe()
        self._orders = LineWriter(loop, orders)
        self._readers = LineReader(loop, answers, self._on_line), LineReader(loop, complaints, self._complain)
        try:
            self._pid = os.posix_spawnp(
                "srun",
                ["srun", f"--jobid={allocation.job_id()}", *_OPTIONS, *options, *PROGRAM, "step"],
                allocation.inherited(*_KEPT_VARIABLES) | env,
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate((stdin, stdout, stderr))],
                setpgroup=0,
                setsigmask=(),
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        except OSError as error:
            self._complain(f"cannot run srun: {error.strerror}")
            loop.timer(self._end).set(0)
        finally:
            for fd in (stdin, stdout, stderr):
                os.close(fd)

    def say(self, line: str) -> None:
        self._orders.write(line)

    def hang_up(self) -> None:
        self._orders.close()

    def reap(self) -> None:
        if self._pid is not None and os.waitpid(self._pid, os.WNOHANG)[0]:
            self._pid = None
            self._end()

    def _end(self) -> None:
        self._orders.close()
        for reader in self._readers:
            reader.read()
            reader.close()
        complaints = "; ".join(self._complaints)
        self._on_exit("its step ended without a result" + (f": {complaints}" if complaints else ""))

    def _on_line(self, line: str) -> None:
        word, *fields = line.split(" ")
        # A site's task prolog may print lines too.
        try:
            message = Arrival(fields) if word == "here" else Ending(fields) if word == "ended" else None
        except ValueError:
            return
        if isinstance(message, Arrival):
            self._on_arrival(message)
        elif message:
            self._on_ending(message)

    def _complain(self, line: str) -> None:
        complaint = line.removeprefix("srun: ").removeprefix("error: ").strip()
        if complaint != HARMLESS_COMPLAINT:
            self._complaints = [*self._complaints, complaint][-_KEPT_COMPLAINTS:]
