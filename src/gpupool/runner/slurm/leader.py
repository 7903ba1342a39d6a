"""The leader of a job on several nodes: it starts a task on each, relays stops, and sums up their ends."""

from __future__ import annotations

import os

from gpupool.runner.environment import LOOPBACK
from gpupool.runner.slurm.outcome import LOST, STILL_SEALED, STOPPED, TIMED_OUT
from gpupool.runner.slurm.srun import Srun
from gpupool.runner.slurm.work import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gpupool.runner.loop import Loop
    from gpupool.runner.slurm.srun import Arrival, Ending
    from gpupool.runner.slurm.work import Work

# A step that has not ended by then never started, or has a node that does not answer.
_KILL_PATIENCE_S = 10.0


class Leader:
    """`on_end` gets the outcome, and whether the agents took every result."""

    def __init__(self, loop: Loop, work: Work, on_end: Callable[[int, bool], None]) -> None:
        self._loop = loop
        self._work = work
        self._on_end = on_end
        self._srun: Srun | None = None
        self._arrivals: dict[int, Arrival] = {}
        self._endings: dict[int, Ending] = {}
        self._is_stopping = False
        self._is_cancelled = False
        self._stopped_for_a_failure = False
        self._kill_timer = loop.timer(lambda: on_end(STOPPED, False))
        self._has_ended = False

    def start(self) -> None:
        nodes, gpus = self._work["nodes"], self._work["gpus"]
        options = [f"--job-name={self._work['run_id']}", f"-N{nodes}", f"-n{nodes}", "--ntasks-per-node=1"]
        options.append("--whole" if gpus else "--gres=none")
        self._srun = Srun(self._loop, options, {}, self._on_arrival, self._on_ending, self._on_exit)
        self._srun.say(f"work {encode(self._work)}")
        if self._is_stopping:
            self._srun.say("stop")

    def reap(self) -> None:
        if self._srun:
            self._srun.reap()

    def stop(self) -> None:
        if self._srun and not self._is_stopping:
            self._srun.say("stop")
        self._is_stopping = True

    def kill(self) -> None:
        self.stop()
        if self._srun:
            self._srun.say("kill")
        if not self._kill_timer.is_set and not self._has_ended:
            self._kill_timer.set(_KILL_PATIENCE_S)

    def on_sigcont(self) -> None:
        """Each task hears it too."""

    def on_sigterm(self) -> None:
        self._is_cancelled = True
        self.stop()

    def _on_arrival(self, arrival: Arrival) -> None:
        self._arrivals[arrival.rank] = arrival
        if self._srun and len(self._arrivals) == self._work["nodes"]:
            if not all(each.can_start for each in self._arrivals.values()):
                self.stop()
            self._srun.say(f"go {self._master_address()} {self._arrivals[0].master_port}")

    def _master_address(self) -> str:
        if not self._work["listens_everywhere"]:
            return LOOPBACK
        # A host name need not resolve on other nodes, but the address by which they reach srun works.
        host = self._arrivals[0].host
        return (host == os.uname().nodename and self._arrivals[1].srun_address) or host

    def _on_ending(self, ending: Ending) -> None:
        self._endings[ending.rank] = ending
        # The control plane has not heard of it, and the others would wait for their peer for ever.
        if ending.outcome > 0 and not ending.is_taken and not self._is_stopping:
            self._stopped_for_a_failure = True
            self.stop()

    def _on_exit(self, problem: str) -> None:
        self._has_ended = True
        self._kill_timer.cancel()
        if len(self._arrivals) < self._work["nodes"]:
            from gpupool.runner.slurm.proxy_spool import ProxySpool

            spool = ProxySpool(self._work["run_id"])
            if self._is_cancelled:
                spool.close_as_stopped()
            else:
                spool.close(problem)
        self._on_end(self._outcome(), all(ending.is_taken for ending in self._endings.values()))

    def _outcome(self) -> int:
        if len(self._endings) < self._work["nodes"]:
            # An srun that gets Slurm's SIGTERM too kills its tasks.
            return STOPPED if self._is_cancelled else LOST
        endings = sorted(self._endings.values(), key=lambda ending: ending.exited_ms)
        outcomes = [ending.outcome for ending in endings]
        telling = (STILL_SEALED, LOST, *(() if self._stopped_for_a_failure else (TIMED_OUT, STOPPED)))
        in_order = [each for each in telling if each in outcomes] + [each for each in outcomes if each > 0]
        return in_order[0] if in_order else 0
