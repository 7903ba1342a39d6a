"""Who makes room for replicas: gpupool, or Slurm alone. Both are driven alike."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.live_pool import FREE_PORTS
from tests.support.slurm.config import Node
from tests.support.slurm.lab import Lab, slurm_lab
from tests.support.slurm_pool import USERS, SlurmPool

TRAINER = "alice"
TRAINING_ACCOUNT = "llm"
REPLICA_GPUS = 1

_SERVER = "carol"
_TRACE_CLOCK = Path(__file__).with_name("trace_clock.py")
_TUNED = "sched_interval=1,bf_interval=1,sched_min_interval=0,batch_sched_delay=0"


class Side(NamedTuple):
    name: str
    is_ours: bool
    youngest_first: bool = False
    loss_clock: int = 1
    """How many times older than it is our loss rule takes a run to be."""


class SlurmAlone:
    """Replicas are jobs in a QOS that preempts the trainers'."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self._replicas: list[str] = []

    def scale(self, count: int, script: str) -> None:
        while len(self._replicas) < count:
            options = "--qos=high", f"--gres=gpu:{REPLICA_GPUS}", "--output=/dev/null"
            self._replicas.append(self.lab.sbatch(_SERVER, *options, script=script))
        while len(self._replicas) > count:
            self.lab.run(["scancel", self._replicas.pop()])


class WithPool:
    """Replicas are an endpoint's, outside any guarantee, so that each has to find room."""

    def __init__(self, pool: SlurmPool) -> None:
        self.lab = pool.lab
        self.pool = pool

    def scale(self, count: int, script: str) -> None:
        spec = {"kind": "endpoint", "name": "chat", "priority": "serving", "gpus": REPLICA_GPUS}
        size = {"replicas": {"min": count, "max": max(count, 1)}, "scale_down_after": "0s"}
        self.pool.as_user(_SERVER).apply({**spec, **size, "command": script, "workdir": "/"})


Cluster = SlurmAlone | WithPool


@contextmanager
def cluster_of(side: Side, version: str, nodes: Sequence[Node]) -> Iterator[Cluster]:
    conf = f"SchedulerParameters={_TUNED}" + (",preempt_youngest_first" if side.youngest_first else "")
    # Only gpupool needs the Prolog, so the peer does not pay for it.
    with slurm_lab(version, conf, nodes, prolog=side.is_ours) as lab, lab.entered():
        if not side.is_ours:
            yield SlurmAlone(lab)
            return
        with SlurmPool(lab) as pool:
            spec = json.dumps({"kind": "pool", "engine": "slurm", "users": USERS})
            clock = [sys.executable, "-P", _TRACE_CLOCK, str(side.loss_clock)]
            pool.gpupool("up", "--detach", "--shared", *FREE_PORTS, "-f", "-", stdin=spec, prefix=clock)
            pool.start_agents()
            yield WithPool(pool)


def train(lab: Lab, *options: str, script: str) -> str:
    """Plain sbatch, on every side."""
    terms = f"--account={TRAINING_ACCOUNT}", "--qos=low", "--output=/dev/null"
    return lab.sbatch(TRAINER, *terms, *options, script=script)
