"""Runs a workload on a real pool and in the planner's simulator. A run takes about ten minutes."""

import argparse
import json
import os
import sys
from functools import partial
from pathlib import Path

import pytest

from benchmarks.arguments import positive_int
from benchmarks.fidelity import pools, report
from benchmarks.fidelity.playback import play
from benchmarks.fidelity.workload import draw
from benchmarks.figures import describe_machine
from benchmarks.replay import traces
from benchmarks.slurm.together import together
from tests.support.needs import SHARED_DATA, need_root
from tests.support.slurm import programs
from tests.support.slurm.lab import VERSIONS


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if not any((folder := options.data / traces.JOBS).glob("*.csv")):
        parser.error(f"no CSV file in {folder}. Put {traces.SOURCES[traces.JOBS]} there, or give --data")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    if options.engine == "slurm":
        need_root("to run a Slurm cluster")
        programs.unpacked(options.version)
        real_pool = partial(pools.on_slurm, options.version, options.default_time)
        where = f"Slurm {options.version}"
    else:
        real_pool, where = partial(pools.on_one_machine), "The local engine"
    # An installed package has its bytecode. Without it, every runner would first compile gpupool.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    trace = traces.read_jobs(folder)
    workloads = [draw(trace, options.jobs, seed) for seed in options.seed]
    print(f"{where} on {describe_machine()} at the start. The GPUs are fake.", flush=True)
    recordings = together([partial(play, real_pool, workload) for workload in workloads])
    if options.keep:
        for workload, recording in zip(workloads, recordings, strict=True):
            file = options.keep / f"{options.engine}-{workload.seed}.json"
            file.write_text(json.dumps(recording._asdict()))
    for workload, recording in zip(workloads, recordings, strict=True):
        print(f"\n{report.describe(workload, recording)}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fidelity", description=__doc__)
    add = parser.add_argument
    add("--seed", type=positive_int, nargs="+", default=[1], help="several run side by side (default: 1)")
    add("--engine", choices=("slurm", "local"), default="slurm", help="default: slurm, which needs root")
    add("--version", choices=VERSIONS, default=VERSIONS[0], help=f"of Slurm (default: {VERSIONS[0]})")
    add("--default-time", type=positive_int, metavar="MINUTES", help="the partition's (default: no limit)")
    add("--jobs", type=positive_int, default=300, help="about this many (default: 300)")
    add("--data", type=Path, default=SHARED_DATA, metavar="DIR", help="default: ../shared/data")
    add("--keep", type=Path, metavar="DIR", help="save every real run's times there, as JSON")
    return parser


if __name__ == "__main__":
    try:
        main()
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
