"""The runner on a lab's Slurm, with the test as its engine and as its nodes' agent."""

import contextlib
import itertools
import json
import os
import re
import uuid
from dataclasses import replace
from pathlib import Path

from gpupool.agent.kept_key import KeptKey
from gpupool.agent.unsealer import Unsealer
from gpupool.domain.wire.agent_messages import SEALING_KEY_BYTES
from gpupool.engines.protocol import Launch
from gpupool.engines.slurm.work import scripts
from gpupool.runner import slurm_spool
from tests.support.waiting import eventually

USER = "alice"
KEY = os.urandom(SEALING_KEY_BYTES)


class RunnerBench:
    def __init__(self, lab):
        self.lab = lab
        self._prefix = uuid.uuid4().hex[:8]
        self._numbers = itertools.count()
        self.folder = lab.home(USER) / self._prefix
        lab.run(["mkdir", self.folder], USER)
        self._runs = [Path(slurm_spool.ROOT, node.name, slurm_spool.RUNS_FOLDER) for node in lab.nodes]
        for folder in self._runs:
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(slurm_spool.RUNS_MODE)

    @contextlib.contextmanager
    def unsealing(self):
        """Meanwhile, every node opens what was sealed under `KEY`."""
        key = KeptKey(self.folder / slurm_spool.KEY_FILE)
        key.keep(KEY)
        with contextlib.ExitStack() as stack:
            for folder in self._runs:
                stack.callback(Unsealer(folder.with_name(slurm_spool.UNSEAL_SOCKET), key).close)
            yield

    def launch(self, command, **changes):
        name = f"{self._prefix}-{next(self._numbers)}"
        command = ("sh", "-c", command) if isinstance(command, str) else command
        launch = Launch(f"run-{name}", name, "trial", USER, command, str(self.folder), {}, (), 0, 20_000)
        return replace(launch, **changes)

    def sbatch(self, script, *options):
        fixed = ("--no-requeue", "--ntasks-per-node=1", "--output=/dev/null", "--chdir=/")
        return self.lab.sbatch(USER, *fixed, *options, script=script)

    def submit(self, launch, nodes=1, gpus=1, given_gpus=1, listens_everywhere=False):
        script = scripts.job_script(launch, KEY, nodes, gpus, listens_everywhere)
        gres = f"gpu:h100:{given_gpus}" if given_gpus else "none"
        return self.sbatch(script, f"-N{nodes}", f"--gres={gres}", "--cpus-per-task=2", "--mem=200M")

    def signal(self, job, name):
        self.lab.run(["scancel", "--batch", f"--signal={name}", job])

    def deliver(self, holder, order, check=True):
        command = ["srun", f"--jobid={holder}", *scripts.COURIER_OPTIONS, *scripts.COURIER]
        return self.lab.run(command, USER, check=check, input=order)

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S+)", self.lab.run(["scontrol", "show", "job", job]).stdout)[1]

    def exit_code(self, job):
        eventually(lambda: self.field(job, "JobState") not in ("PENDING", "RUNNING", "COMPLETING"), "its end")
        return self.field(job, "ExitCode")

    def spools(self, launch, rank="*"):
        return [path for folder in self._runs for path in folder.glob(f"{launch.run_id}.{rank}.*.spool")]

    def status(self, launch, key, rank=0):
        """Waits until it has the key."""

        def latest():
            lines = [line for path in self.spools(launch, rank) for line in path.read_text().splitlines()]
            return lines and (status := json.loads(lines[-1])).get(key) and status

        return eventually(latest, f"{key} in the spool")

    def log(self, launch, rank=0):
        (spool,) = self.spools(launch, rank)
        return spool.with_suffix(slurm_spool.LOG_SUFFIX).read_text()

    def take(self, launch, nodes=1):
        """As the agent does. Gives each rank's last status and log."""
        taken = [(self.status(launch, "finished", rank), self.log(launch, rank)) for rank in range(nodes)]
        for spool in self.spools(launch):
            spool.unlink()
        return taken

    def words(self, name, count=1):
        path = self.folder / name
        return eventually(lambda: path.exists() and len(words := path.read_text().split()) >= count and words)
