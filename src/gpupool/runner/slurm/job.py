"""A job's batch script: the task itself on one node, and the leader of its tasks on several."""

from __future__ import annotations

from gpupool.runner.environment import LOOPBACK
from gpupool.runner.loop import Loop
from gpupool.runner.ports import claim_until_exit, pick_port
from gpupool.runner.slurm import allocation, success
from gpupool.runner.slurm.files import create_files
from gpupool.runner.slurm.node_task import NodeTask
from gpupool.runner.slurm.once import Once
from gpupool.runner.slurm.outcome import STOPPED, exit_with
from gpupool.runner.slurm.work import decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal

    from gpupool.runner.slurm.leader import Leader
else:
    import _signal as signal

_LONGEST_LINGER_S = 30.0


class Job:
    def __init__(self, encoded_work: str) -> None:
        self._loop = Loop()
        self._work = decode(encoded_work)
        self._once = Once(self._work["workload_id"], self._work["run_id"], allocation.job_id())
        self._is_cancelled = False
        self._linger_timer = self._loop.timer(lambda: exit_with(STOPPED))
        self._body: NodeTask | Leader
        if self._work["nodes"] == 1:
            self._body = NodeTask(self._loop, self._work, 0, self._on_end)
        else:
            from gpupool.runner.slurm import leader

            self._body = leader.Leader(self._loop, self._work, self._on_end)

    def run(self) -> None:
        if (outcome := self._once.earlier_outcome()) is not None:
            exit_with(outcome)
        # A single task looks for itself. A gang's might not all see the same.
        if self._work["nodes"] > 1 and success.has_succeeded(self._work):
            self._on_end(0, False)
        self._loop.handle_signals(
            {
                signal.SIGCONT: self._body.on_sigcont,
                signal.SIGTERM: self._on_sigterm,
                signal.SIGCHLD: self._body.reap,
                signal.SIGURG: self._body.stop,
                signal.SIGWINCH: self._body.kill,
                signal.SIGINT: lambda: None,
                signal.SIGHUP: lambda: None,
            }
        )
        if isinstance(task := self._body, NodeTask):
            task.prepare(lambda: self._start_alone(task))
        else:
            task.start()
        self._loop.run()

    def _start_alone(self, task: NodeTask) -> None:
        task.start(create_files(self._work["run_id"], 0), LOOPBACK, pick_port(claim_until_exit))

    def _on_sigterm(self) -> None:
        if self._linger_timer.is_set:
            exit_with(STOPPED)
        self._is_cancelled = True
        self._body.on_sigterm()

    def _on_end(self, outcome: int, is_taken: bool) -> None:
        success.note_outcome(self._work, outcome)
        self._once.note(outcome)
        if outcome != STOPPED or self._is_cancelled or not is_taken:
            exit_with(outcome)
        # The control plane frees these GPUs itself, once their next user is first in line.
        self._linger_timer.set(_LONGEST_LINGER_S)


def main(script_path: str) -> None:
    with open(script_path) as script:
        encoded_work = script.read().split()[-1]
    Job(encoded_work).run()
