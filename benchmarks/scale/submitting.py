"""How fast jobs are accepted, beside `sbatch` on a real Slurm. The sides take turns."""

import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.policy.busy_pool import waiting_ask
from benchmarks.scale import site
from benchmarks.scale.served_pool import cpu_s_of
from gpupool import Client
from tests.support.live_pool import BIN
from tests.support.slurm.lab import Lab, slurm_lab
from tests.support.waiting import eventually

Submit = Callable[[], object]

_SLURMS_OWN_PACE = "SchedulerParameters=sched_interval=60\nMaxJobCount=100000"
"""The test cluster otherwise schedules without pause, which would slow `sbatch`."""
_TURN_S = 2.0


class Side(NamedTuple):
    submit: Submit
    servers: Sequence[int]
    """Their process ids."""


class Turn(NamedTuple):
    jobs_a_second: float
    cpu_s: float
    """For each job, of the clients and the servers together."""


@contextmanager
def full_cluster(version: str) -> Iterator[Lab]:
    """Entered. Whatever is submitted to it waits, as in the pool."""
    with slurm_lab(version, _SLURMS_OWN_PACE, prolog=False) as lab, lab.entered():
        for _ in lab.nodes:
            lab.sbatch("alice", "--gres=gpu:8", "--qos=high", script="exec sleep 86400")
        running = partial(lab.run, ["squeue", "-h", "-tR", "-o%i"])
        eventually(lambda: len(running().stdout.split()) == len(lab.nodes), "a full cluster", timeout_s=120)
        yield lab


def by_sbatch() -> None:
    options = "--account=root", "--gres=gpu:1", "--time=240", "--output=/dev/null", "--wrap=python train.py"
    subprocess.run(["sbatch", *options], check=True, capture_output=True, cwd="/")


def by_api(client: Client, chance: random.Random) -> None:
    client.submit(site.job(chance, waiting_ask(chance)), inherited_env=site.SHELL_ENV)


def by_command(home: Path, project: str) -> None:
    command = [BIN / "gpupool", "run", "--detach", "--project", project, "--", "python", "train.py"]
    subprocess.run(command, env=os.environ | {"GPUPOOL_HOME": home}, check=True, capture_output=True, cwd="/")


def measure(sides: Mapping[str, Side], clients: int, rounds: int) -> dict[str, list[Turn]]:
    """A client sends its next job when its last has been answered."""
    turns: dict[str, list[Turn]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            cpu_s, began_s = _cpu_s(side), time.monotonic()
            with ThreadPoolExecutor(clients) as threads:
                counts = [threads.submit(_repeat, side.submit, began_s + _TURN_S) for _ in range(clients)]
            jobs, took_s = sum(one.result() for one in counts), time.monotonic() - began_s
            # For what a side has put off, which is not to be charged to the next.
            time.sleep(_TURN_S / 2)
            turns[name].append(Turn(jobs / took_s, (_cpu_s(side) - cpu_s) / jobs))
    return turns


def _cpu_s(side: Side) -> float:
    return sum(os.times()[:4]) + sum(map(cpu_s_of, side.servers))


def _repeat(submit: Submit, until_s: float) -> int:
    count = 0
    while time.monotonic() < until_s:
        submit()
        count += 1
    return count
