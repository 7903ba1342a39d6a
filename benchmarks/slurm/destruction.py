"""Plays the workload on one side, and counts the work that its evictions destroy."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.slurm.sides import TRAINER, TRAINING_ACCOUNT, Cluster, Side, cluster_of, train
from benchmarks.slurm.stopwatch import Stopwatch
from benchmarks.slurm.tally import SACCT_FIELDS, Tally, replica_waits, tally
from benchmarks.slurm.workload import NODE_GPUS, NODES, WAITING_JOBS, Workload
from tests.support.slurm.config import Node
from tests.support.slurm.lab import Lab
from tests.support.waiting import eventually

_FEED_EVERY_S = 0.5


class Outcome(NamedTuple):
    training: Tally
    waits: list[float | None]


def play(side: Side, version: str, workload: Workload, await_others: Callable[[], object]) -> Outcome:
    nodes = [Node(f"n{number + 1}", gpus=NODE_GPUS) for number in range(NODES)]
    with cluster_of(side, version, nodes) as cluster:
        replicas = Stopwatch(cluster.lab)
        _warm_up(cluster, replicas)
        await_others()
        began = time.time()
        ends = began + workload.seconds
        with ThreadPoolExecutor(1) as feeder:
            feeding = feeder.submit(_feed, cluster.lab, workload, ends)
            changes = []
            for at_s, count in workload.steps:
                time.sleep(max(0, began + at_s - time.time()))
                changes.append((began + at_s, count))
                cluster.scale(count, replicas.script)
            feeding.result()
        training = tally(_final_accounting(cluster.lab, int(ends)), int(ends))
        return Outcome(training, replica_waits(changes, replicas.times("starts")))


def _warm_up(cluster: Cluster, replicas: Stopwatch) -> None:
    """An endpoint's first replica also waits for its account to be made."""
    cluster.scale(1, replicas.script)
    replicas.await_time("starts", 0)
    cluster.scale(0, replicas.script)
    replicas.await_time("exits", 0)


def _feed(lab: Lab, workload: Workload, ends: float) -> None:
    """Were all queued at once, backfill would run the narrow jobs first, and the mix would be lost."""
    jobs = iter(workload.jobs)
    while time.time() < ends:
        for _ in range(WAITING_JOBS - _count(lab, "--states=PENDING")):
            nodes, gpus, seconds = next(jobs)
            train(lab, f"--nodes={nodes}", f"--gres=gpu:{gpus}", script=f"exec sleep {seconds:.3f}")
        time.sleep(_FEED_EVERY_S)


def _count(lab: Lab, *conditions: str) -> int:
    return len(
        lab.run(["squeue", "--noheader", f"--user={TRAINER}", "--format=%i", *conditions]).stdout.split()
    )


def _final_accounting(lab: Lab, until_s: int) -> str:
    """Records arrive late but in order, so once every run has an end, none is missing."""
    time.sleep(max(0, until_s + 1 - time.time()))
    lab.run(["scancel", f"--user={TRAINER}"])
    command = ["sacct", "--duplicates", "--allocations", "--parsable2", "--noheader", "--allusers"]
    command += [f"--accounts={TRAINING_ACCOUNT}", "--starttime=now-1days", f"--format={SACCT_FIELDS}"]

    def whole_record() -> str | None:
        text = lab.run(command, env={"SLURM_TIME_FORMAT": "%s"}).stdout
        return text if "CANCELLED" in text and "RUNNING" not in text and "PENDING" not in text else None

    return eventually(whole_record, "the accounting to be whole", timeout_s=60)
