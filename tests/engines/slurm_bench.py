"""The bench on a lab's Slurm, where a launch is a job of its own or a step in a holder."""

import contextlib
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from gpupool.domain.priority import Priority
from gpupool.engines.protocol import Wish
from tests.engines.bench import Bench, now_ms
from tests.engines.slurm_rig import GUARANTEE, PROJECT, USER, LiveEngine
from tests.support.waiting import eventually


def wish(nodes=1, gpus=1, **changes):
    return replace(Wish(PROJECT, Priority.NORMAL, nodes, gpus, None, 1000, 1024), **changes)


@contextlib.contextmanager
def slurm_bench(rig, kind):
    with rig.lab.entered():
        rig.start_agents()
        bench = kind(rig)
        try:
            yield bench
        finally:
            bench.clean_up()


class JobBench(Bench):
    """A test may replace `commands` at any time. `hears_agents` holds from the next `reconnect` on."""

    is_local = False

    def __init__(self, rig):
        self.rig, self.lab = rig, rig.lab
        self.commands, self.hears_agents = rig.launcher, True
        commands = SimpleNamespace(run=lambda *call, **options: self.commands.run(*call, **options))
        folder = Path(tempfile.mkdtemp(prefix="bench", dir=rig.lab.home(USER)))
        shutil.chown(folder, USER)
        self.state = rig.folder / folder.name
        super().__init__(lambda: LiveEngine(rig, self.state, commands, self.hears_agents), folder)

    def launch(self, command, nodes=1, gpus=(0,), **changes):
        launch = super().launch(command, 0)
        # The agents and the user's home outlast a bench.
        ids = {name: f"{self.folder.name}-{getattr(launch, name)}" for name in ("run_id", "workload_id")}
        return replace(launch, **{**ids, "unix_user": USER, "wish": wish(nodes, len(gpus)), **changes})

    def hold(self, **changes):
        """A running holder of four GPUs."""
        block = wish(gpus=4, millicpus=8000, memory_mib=8192, holds=GUARANTEE, **changes)
        holder = JobBench.launch(self, (), wish=block)
        self.engine.start(holder)
        self.until(holder, lambda task: task.started_ms)
        return holder

    def moved_into(self, holder, launch, gpus=(0,)):
        (block,) = self.places(holder)
        place = replace(block, gpus=tuple(block.gpus[one] for one in gpus), millicpus=1000, memory_mib=1024)
        return replace(launch, wish=None, holder_id=holder.run_id, placements=(place,))

    def queue(self, *fields):
        """Of the jobs that have not ended."""
        form = " ".join(fields or ("%i", "%T"))
        return self.lab.run(["squeue", "--all", "--noheader", f"--format={form}"]).stdout.splitlines()

    def end_all_runs(self):
        """A holder stays until its steps are forgotten."""

        def are_gone():
            runs = self.engine.observe().runs
            for run_id in (run_id for run_id, run in runs.items() if run.ended):
                self.engine.forget(run_id)
            return not runs

        for run_id in self.engine.observe().runs:
            self.engine.stop(run_id, now_ms())
        eventually(are_gone, "all runs to end")

    def clean_up(self):
        try:
            if self.engine.is_closed:
                self.reconnect()
            self.end_all_runs()
            eventually(lambda: not self.queue(), "the engine to let go of its jobs")
        except BaseException:
            self.engine.close()
            self.lab.reset()
            raise
        self.engine.close()


class StepBench(JobBench):
    most_nodes = 1

    def __init__(self, rig):
        super().__init__(rig)
        self._holder = None

    def launch(self, command, nodes=1, gpus=(0,), **changes):
        assert nodes == 1
        self._holder = self._holder or self.hold()
        return self.moved_into(self._holder, super().launch(command, **changes), gpus)
