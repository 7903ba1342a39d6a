"""A task that a leader or a holder started with srun.

They talk over srun's stdin and stdout, which need no slurmctld. Every task hears every line:

    to tasks     work ENCODED
    from each    here RANK CAN_START PID MASTER_PORT HOST SRUN_ADDRESS
    to tasks     go MASTER_ADDRESS MASTER_PORT [STEM]     with no stem, each task creates its own files
    to tasks     stop, or kill; before `go`, either one prevents the start
    from each    ended RANK OUTCOME EXITED_MS IS_TAKEN

A task says `here` once it has its secrets or has given up on them, so a gang starts whole or not at all.
It touches nothing before `go`, so closing stdin calls it off.
"""

from __future__ import annotations

import os

from gpupool.runner.loop import Loop
from gpupool.runner.ports import claim_until_exit, pick_port
from gpupool.runner.slurm.files import create_files
from gpupool.runner.slurm.lines import LineReader
from gpupool.runner.slurm.node_task import NodeTask
from gpupool.runner.slurm.work import decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal


class Step:
    def __init__(self) -> None:
        self._loop = Loop()
        self._rank = int(os.environ["SLURM_PROCID"])
        self._run_id = ""
        self._task: NodeTask | None = None
        self._has_begun = False

    def run(self) -> None:
        LineReader(self._loop, os.dup(0), self._on_line, self._on_hangup)
        self._loop.run()

    def _on_line(self, line: str) -> None:
        word, *fields = line.split(" ")
        if self._task is None:
            self._prepare(fields[0])
        elif word == "go":
            self._has_begun = True
            stem = fields[2] if len(fields) > 2 else create_files(self._run_id, self._rank)
            self._task.start(stem, fields[0], int(fields[1]))
        elif word == "stop":
            self._task.stop()
        elif word == "kill":
            self._task.kill()

    def _prepare(self, encoded_work: str) -> None:
        work = decode(encoded_work)
        self._run_id = work["run_id"]
        self._task = task = NodeTask(self._loop, work, self._rank, self._on_end)
        self._loop.handle_signals(
            {
                signal.SIGCONT: task.on_sigcont,
                signal.SIGTERM: task.on_sigterm,
                signal.SIGCHLD: task.reap,
                signal.SIGINT: lambda: None,
                signal.SIGHUP: lambda: None,
            }
        )
        task.prepare(lambda: self._arrive(task))

    def _arrive(self, task: NodeTask) -> None:
        self._say(
            "here",
            int(task.can_start),
            os.getpid(),
            pick_port(claim_until_exit) if self._rank == 0 else 0,
            os.uname().nodename,
            os.environ.get("SLURM_LAUNCH_NODE_IPADDR", ""),
        )

    def _on_hangup(self) -> None:
        if self._task and self._has_begun:
            # Nobody could stop it later.
            self._task.stop()
        else:
            self._loop.stop()

    def _on_end(self, outcome: int, is_taken: bool) -> None:
        self._say("ended", outcome, self._task.exited_ms if self._task else 0, int(is_taken))
        # Always 0: srun ends the other tasks only for a runner that was killed.
        os._exit(0)

    def _say(self, word: str, *fields: int | str) -> None:
        try:
            os.write(1, " ".join(map(str, (word, self._rank, *fields))).encode() + b"\n")
        except OSError:
            return


def main() -> None:
    Step().run()
