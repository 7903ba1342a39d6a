"""One cycle of the real control loop over a long queue, beside a bare `squeue`."""

import cProfile
import random
import secrets
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import NamedTuple

from benchmarks.no_gateway import NoGateway
from gpupool.control import policy_change
from gpupool.control.clusters import stewarding
from gpupool.control.loop import ControlLoop
from gpupool.control.pool import Pool
from gpupool.domain.specs.pool import PoolSpec
from gpupool.engines.slurm.commands import DirectCommands
from gpupool.engines.slurm.engine import SlurmEngine
from gpupool.store.store import Store
from tests.support.slurm.lab import Lab, slurm_lab
from tests.support.waiting import eventually

_SUBMITTERS = (("alice", "llm"), ("bob", "llm"), ("bob", "vision"), ("carol", "vision"))
_SHAPES = ((1, 1), (1, 2), (1, 4), (1, 8), (2, 8))
_POLICY = {
    "engine": "slurm",
    "teams": {name: {"projects": [name]} for name in ("llm", "vision")},
    "eviction": {"mode": "enforce"},
}


class Round(NamedTuple):
    squeue: float
    cycle: float
    cycle_after_arrival: float


class Cycles(NamedTuple):
    first_s: float
    rounds: list[Round]
    shapes: int
    """Of the waiting jobs, as the policy tells them apart."""


def measure(version: str, pending: int, samples: int, profile: cProfile.Profile | None = None) -> Cycles:
    """A profile is taken of further rounds, since it slows them."""
    dice = random.Random(0)
    with slurm_lab(version) as lab, lab.entered(), _managing(lab) as (pool, loop):

        def cycle() -> None:
            loop.cycle()
            assert pool.engine_problem is None, pool.engine_problem

        def one_round(run: Callable[[], None]) -> Round:
            squeue_s, cycle_s = _timed(_bare_squeue), _timed(run)
            _submit(lab, 1, dice)
            return Round(squeue_s, cycle_s, _timed(run))

        _fill(lab)
        _submit(lab, pending, dice)
        first_s = _timed(cycle)
        one_round(cycle)
        rounds = [one_round(cycle) for _ in range(samples)]
        assert len(pool.state.queue.demands) > pending, "the policy does not have every waiting job"
        assert not pool.state.claims, "the cluster is not full, or the policy evicts"
        for _ in range(samples if profile else 0):
            one_round(lambda: profile.runcall(cycle))
        return Cycles(first_s, rounds, len(pool.state.queue.lines))


@contextmanager
def _managing(lab: Lab) -> Iterator[tuple[Pool, ControlLoop]]:
    with (
        closing(SlurmEngine(DirectCommands(), lab.scratch / "engine", None)) as engine,
        closing(Store(lab.scratch / "pool.db")) as store,
    ):
        pool = Pool(store, lambda: time.time_ns() // 1_000_000, secrets.token_hex, engine.info.owner)
        with pool.changing():
            policy_change.put_in_force(pool, PoolSpec.model_validate(_POLICY), "root")
        loop = ControlLoop(pool, engine, NoGateway())
        loop.catch_up()
        objections = stewarding.adopt_if_unused(pool, engine, "root")
        assert not objections, objections
        yield pool, loop


def _fill(lab: Lab) -> None:
    gpus = sum(node.gpus for node in lab.nodes)
    for number in range(gpus):
        user, account = _SUBMITTERS[number % len(_SUBMITTERS)]
        lab.sbatch(user, f"--account={account}", "--qos=normal", "--gres=gpu:1", script="exec sleep 3600")
    eventually(lambda: len(lab.run(["squeue", "-h", "-tR", "-o%i"]).stdout.split()) == gpus, "a full cluster")


def _submit(lab: Lab, count: int, dice: random.Random) -> None:
    """Each is a job of its own, and none may evict: it has no quota, and no priority above what runs."""
    scripts: dict[tuple[str, str], list[str]] = {}
    for _ in range(count):
        submitter, (nodes, gpus) = dice.choice(_SUBMITTERS), dice.choice(_SHAPES)
        options = {
            "account": submitter[1],
            "qos": dice.choice(("low", "normal")),
            "job-name": f"train-{dice.getrandbits(32):08x}",
            "nodes": nodes,
            "gres": dice.choice(("gpu", "gpu:h100")) + f":{gpus}",
            "cpus-per-task": gpus * dice.choice((1, 2, 4)),
            "mem": f"{gpus * dice.choice((1, 2, 4, 6))}G",
            "time": dice.choice((60, 240, 1440)),
            "wrap": "sleep 3600",
        }
        command = ["sbatch", *(f"--{name}={value}" for name, value in options.items())]
        scripts.setdefault(submitter, []).append(shlex.join(command))

    def run(submitter: tuple[str, str]) -> None:
        lab.run(["sh", "-e"], submitter[0], input="\n".join(scripts[submitter]), timeout=900)

    with ThreadPoolExecutor(len(_SUBMITTERS)) as submitters:
        list(submitters.map(run, scripts))


def _bare_squeue() -> None:
    subprocess.run(["squeue"], check=True, stdout=subprocess.DEVNULL)


def _timed(work: Callable[[], None]) -> float:
    before = time.perf_counter()
    work()
    return time.perf_counter() - before
