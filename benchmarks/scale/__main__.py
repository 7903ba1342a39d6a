"""Measures the control plane at full size and at a tenth. The part `submit` needs root, to run Slurm."""

import argparse
import gc
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine
from benchmarks.policy.busy_pool import TEAMS
from benchmarks.scale import intake, looks, report, submitting
from benchmarks.scale.cluster import move_to_cluster
from benchmarks.scale.cycles import Stopwatch
from benchmarks.scale.looped_pool import LoopedPool
from benchmarks.scale.record import write_record
from benchmarks.scale.served_pool import served_pool
from benchmarks.scale.site import FULL, TENTH, Size
from benchmarks.scale.submitting import Side
from gpupool.home import Home
from tests.support.needs import need_root
from tests.support.slurm.lab import VERSIONS

_CLIENTS = (1, 8)


class _Record(NamedTuple):
    size: Size
    database: Path
    secrets: dict[str, str]

    @contextmanager
    def copy(self) -> Iterator[Home]:
        with tempfile.TemporaryDirectory(dir=self.database.parent) as folder:
            home = Home(Path(folder))
            home.control.mkdir()
            shutil.copy(self.database, home.database)
            yield home


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    add = parser.add_argument
    add("part", nargs="?", choices=list(_PARTS), help="default: all")
    add("--rounds", type=positive_int, default=5, help="loop, submit: of each measurement (default: 5)")
    add("--seconds", type=positive_int, default=120, help="agents: for how long (default: 120)")
    options = parser.parse_args()
    parts = [options.part] if options.part else list(_PARTS)
    if "submit" in parts:
        need_root("to run a Slurm cluster")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if "agents" in parts and most_files < 4 * FULL.nodes:
        parser.error(f"the agents need {4 * FULL.nodes:,} open files. Raise `ulimit -Hn`")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # An installed package has its bytecode, and a control plane outlives whoever started it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="gpupool-bench-") as folder:
        databases = {size: Path(folder, f"{size.nodes}.db") for size in (TENTH, FULL)}
        records = [_Record(size, path, write_record(path, size)) for size, path in databases.items()]
        for part in parts:
            print(f"\n{describe_machine()} at the start.\n", flush=True)
            print(_PARTS[part](records, options), flush=True)


def _loop(records: list[_Record], options: argparse.Namespace) -> str:
    with ExitStack() as stack:
        pools, descriptions = [], []
        for record in records:
            home = stack.enter_context(record.copy())
            looped = stack.enter_context(closing(LoopedPool(home.database, record.size.nodes, 0)))
            looped.now_ms = looped.pool.now_ms
            looped.settle()
            pools.append(looped)
            descriptions.append(report.describe_pool(looped.pool))
        # As the control plane does once it has started.
        gc.freeze()
        stack.callback(gc.unfreeze)
        watches = list(map(Stopwatch, pools))
        for number, watch in product(range(options.rounds), watches):
            watch.play_round(number)
        for looped in pools:
            move_to_cluster(looped)
        for _, watch in product(range(options.rounds), watches):
            watch.play_round_on_cluster()
    return "\n".join([*descriptions, "", report.cycle_table(*(watch.timings for watch in watches))])


def _agents(records: list[_Record], options: argparse.Namespace) -> str:
    costs = []
    for record in records:
        with record.copy() as home:
            began_s = time.monotonic()
            with served_pool(home, record.size) as served:
                start = looks.Look(time.monotonic() - began_s, served.cpu_s())
                with intake.with_agents(served, record.secrets) as fleet:
                    connecting = looks.Look(
                        time.monotonic() - began_s - start.wall_s, served.cpu_s() - start.cpu_s
                    )
                    messages = sum(len(stream.waits_s) for stream in fleet.values())
                    load = intake.measure_load(served, fleet, options.seconds)
                # Those that are connected speak on meanwhile, so the messages grow with the size squared.
                usual_s = messages * load.core_share / sum(load.messages_a_second.values())
                taken = {
                    "starting": start,
                    "connecting the agents": connecting,
                    "the same, less its messages": connecting._replace(cpu_s=connecting.cpu_s - usual_s),
                    **looks.measure_looks(served, samples=9),
                }
                costs.append(report.Costs(load, taken, served.peak_bytes()))
    return report.cost_tables(*costs)


def _submit(records: list[_Record], options: argparse.Namespace) -> str:
    with ExitStack() as stack:
        lab = stack.enter_context(submitting.full_cluster(VERSIONS[0]))
        sides = {"`sbatch`": Side(submitting.by_sbatch, [*map(lab.pid, ("slurmctld", "slurmdbd", "munge"))])}
        for record in records:
            served = stack.enter_context(served_pool(stack.enter_context(record.copy()), record.size))
            by_api, pids = partial(submitting.by_api, served.client, random.Random(0)), [served.process.pid]
            sides[f"`Client.submit`, {record.size.nodes:,} nodes"] = Side(by_api, pids)
        by_command = partial(submitting.by_command, served.home.root, TEAMS[0])
        sides[f"`gpupool run --detach`, {record.size.nodes:,} nodes"] = Side(by_command, pids)
        return report.submit_table({one: submitting.measure(sides, one, options.rounds) for one in _CLIENTS})


_PARTS = {"loop": _loop, "agents": _agents, "submit": _submit}

if __name__ == "__main__":
    try:
        main()
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
