"""How fast GPUs pass from a victim to a replica, and back. The jobs themselves read the clock."""

import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.slurm.sides import TRAINER, Side, WithPool, cluster_of, train
from benchmarks.slurm.stopwatch import Stopwatch
from benchmarks.slurm.workload import NODE_GPUS
from tests.support.slurm.config import Node

# Slurm's schedulers tick once a second. Pauses that differ keep the samples from falling in step with them.
_GOLDEN_RATIO = 0.618


class Case(NamedTuple):
    side: Side
    is_plain: bool
    """Whether the victim comes from sbatch, or through gpupool."""
    stay_s: int
    """How long the replica stays, at least."""


class Delays(NamedTuple):
    asked_to_replica: float
    exit_to_replica: float
    room_to_restart: float


def measure(case: Case, version: str, samples: int, await_others: Callable[[], object]) -> list[Delays]:
    """The victim needs the whole of the only node, so neither can run until the other has left."""
    with cluster_of(case.side, version, [Node("n1", gpus=NODE_GPUS)]) as cluster:
        victim, replica = Stopwatch(cluster.lab), Stopwatch(cluster.lab)
        cluster.scale(1, replica.script)
        replica.await_time("starts", 0)
        cluster.scale(0, replica.script)
        replica.await_time("exits", 0)
        if isinstance(cluster, WithPool) and not case.is_plain:
            cluster.pool.job(TRAINER, "victim", victim.script, gpus=NODE_GPUS, priority="low")
        else:
            train(cluster.lab, f"--gres=gpu:{NODE_GPUS}", script=victim.script)
        victim.await_time("starts", 0)
        await_others()
        delays = []
        for turn in range(1, samples + 1):
            time.sleep(0.5 + turn * _GOLDEN_RATIO % 1)
            asked = time.time()
            cluster.scale(1, replica.script)
            started = replica.await_time("starts", turn)
            exited = victim.await_time("exits", turn - 1)
            time.sleep(case.stay_s + turn * _GOLDEN_RATIO**2 % 1)
            cluster.scale(0, replica.script)
            room = replica.await_time("exits", turn)
            delays.append(Delays(started - asked, started - exited, victim.await_time("starts", turn) - room))
        return delays
