"""One run in a holder, from its order until its spool is finished and its srun has gone."""

import os
import time
from collections.abc import Callable

from gpupool.runner.environment import LOOPBACK, MARKER_VARIABLE
from gpupool.runner.loop import Loop
from gpupool.runner.slurm.leftovers import Leftovers
from gpupool.runner.slurm.orders import Start
from gpupool.runner.slurm.proxy_spool import ProxySpool
from gpupool.runner.slurm.srun import Arrival, Ending, Srun

_SWEEP_INTERVAL_S = 0.05
# A runner that was told to kill, and has not ended by then, is itself stuck.
_KILL_PATIENCE_S = 5.0


class HeldRun:
    def __init__(self, loop: Loop, order: Start, on_gone: Callable[[], None]) -> None:
        self._on_gone = on_gone
        self._marker = os.urandom(12).hex()
        self._leftovers: Leftovers | None = None
        self._is_called_off = False
        self._has_ended = False
        self._problem = ""
        self._deadline = float("inf")
        self._kill_timer = loop.timer(self._kill)
        self._stuck_timer = loop.timer(self._kill_runner)
        self._sweep_timer = loop.timer(self._sweep)
        env = {MARKER_VARIABLE: self._marker}
        self._srun = Srun(loop, _options(order), env, self._on_arrival, self._on_ending, self._on_exit)
        self._srun.say(f"work {order.encoded_work}")
        self._spool = ProxySpool(order.run_id)

    def reap(self) -> None:
        self._srun.reap()

    def stop(self, within_s: float) -> None:
        if not self._leftovers:
            # Its srun is left to take its turn: one killed at the wrong moment leaves a step with GPUs.
            self._is_called_off = True
            self._srun.hang_up()
            self._spool.close_as_stopped()
            return
        self._srun.say("stop")
        if time.monotonic() + within_s < self._deadline:
            self._deadline = time.monotonic() + within_s
            self._kill_timer.set(within_s)

    def _on_arrival(self, arrival: Arrival) -> None:
        if not self._is_called_off and not self._leftovers:
            self._leftovers = Leftovers(self._marker, arrival.pid)
            self._srun.say(f"go {LOOPBACK} {arrival.master_port} {self._spool.stem}")

    def _on_ending(self, _: Ending) -> None:
        self._has_ended = True

    def _kill(self) -> None:
        self._srun.say("kill")
        self._stuck_timer.set(_KILL_PATIENCE_S)

    def _kill_runner(self) -> None:
        if self._leftovers:
            self._leftovers.kill_runner()

    def _on_exit(self, problem: str) -> None:
        self._problem = problem
        self._sweep()

    def _sweep(self) -> None:
        if self._leftovers and not self._has_ended and self._leftovers.sweep():
            self._sweep_timer.set(_SWEEP_INTERVAL_S)
            return
        self._kill_timer.cancel()
        self._stuck_timer.cancel()
        self._spool.close(self._problem)
        self._on_gone()


def _options(order: Start) -> list[str]:
    return [
        f"--job-name={order.run_id}",
        "--exact",
        "-N1",
        "-n1",
        f"--cpus-per-task={max(order.cpus, 1)}",
        f"--mem={order.memory_mib}M",
        f"--gres=gpu:{order.gpus}" if order.gpus else "--gres=none",
    ]
