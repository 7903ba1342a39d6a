"""One failure on a fresh cluster. Slurm's log says when the node was closed, and the job when it resumed."""

import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import Literal, NamedTuple

from benchmarks.repair.sides import Side, cluster_of
from benchmarks.slurm.stopwatch import Stopwatch
from tests.support.slurm.lab import Lab
from tests.support.waiting import eventually

Failure = Literal["log-line", "vanish"]

_TASKS = 2
_PATIENCE_S = 900


class Trial(NamedTuple):
    side: Side
    failure: Failure
    rank: int
    """Of the node that fails. The first also runs the batch script."""
    pause_s: float
    """From when all clusters are ready."""


class Delays(NamedTuple):
    isolated: float
    running_again: float


def measure(trial: Trial, version: str, await_others: Callable[[], object]) -> Delays:
    """The job's other task goes on, as one does that waits for its peer, and exits on SIGTERM."""
    with cluster_of(trial.side, version) as cluster:
        lab, job = cluster.lab, Stopwatch(cluster.lab)
        cluster.run_on_two_nodes(job.script)
        job.await_time("starts", _TASKS - 1)
        hosts = lab.run(["squeue", "--noheader", "--format=%N"]).stdout.strip()
        node = lab.run(["scontrol", "show", "hostnames", hosts]).stdout.split()[trial.rank]
        await_others()
        time.sleep(trial.pause_s)
        failed = time.time()
        if trial.failure == "vanish":
            lab.unplug_node(node)
        else:
            cluster.log_fatal_error(node)
        starts = eventually(lambda: job.times("starts")[2 * _TASKS - 1 :], "the second run", _PATIENCE_S)
        return Delays(_closed_at(lab, node) - failed, starts[0] - failed)


def _closed_at(lab: Lab, node: str) -> float:
    closing = rf"node {node} state set to (DRAIN|DOWN)|Nodes {node} not responding, setting DOWN"
    lines = (lab.logs / "slurmctld.log").read_text().splitlines()
    first = next(line for line in lines if re.search(closing, line))
    return datetime.fromisoformat(first[1 : first.index("]")]).timestamp()
