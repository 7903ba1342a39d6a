"""Measures how soon a job runs again after a node fails, on test clusters that it starts. Needs root."""

import argparse
import os
import sys
from collections import defaultdict
from functools import partial

import pytest

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine
from benchmarks.repair import report
from benchmarks.repair.failover import Delays, Failure, Trial, measure
from benchmarks.repair.sides import CHECK_EVERY_S, Side
from benchmarks.slurm.together import together
from tests.support.needs import need_root
from tests.support.slurm import programs
from tests.support.slurm.lab import VERSIONS

_SIDES = (
    Side(is_ours=True, is_tuned=True, is_plain=False),
    Side(is_ours=True, is_tuned=False, is_plain=False),
    Side(is_ours=True, is_tuned=False, is_plain=True),
    report.TUNED_SLURM,
)
_DEFAULT_SLURM = Side(is_ours=False, is_tuned=False)
_TABLES = {"log-line": report.log_line_table, "vanish": report.vanish_table}
# The clusters share the machine, so they fail in turn.
_TURN_S = 4
# Pauses that differ keep the samples from falling in step with heartbeats, pings and health checks.
_GOLDEN_RATIO = 0.618


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.repair", description=__doc__)
    add = parser.add_argument
    add("failure", nargs="?", choices=list(_TABLES), help="default: both")
    add("--version", choices=VERSIONS, default=VERSIONS[0], help=f"of Slurm (default: {VERSIONS[0]})")
    add("--samples", type=positive_int, default=4, help="of each side (default: 4)")
    add("--slow", action="store_true", help="vanish: add one sample of default Slurm, which takes 10 minutes")
    options = parser.parse_args()
    need_root("to run a Slurm cluster")
    programs.unpacked(options.version)
    # An installed package has its bytecode. Without it, every runner would first compile gpupool.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"Slurm {options.version} on {describe_machine()} at the start. The GPUs are fake.", flush=True)
    for failure in [options.failure] if options.failure else _TABLES:
        print(f"\n{_TABLES[failure](_sample(failure, options))}", flush=True)


def _sample(failure: Failure, options: argparse.Namespace) -> report.Samples:
    samples: defaultdict[Side, list[Delays]] = defaultdict(list)
    for number in range(options.samples):
        has_slow = options.slow and failure == "vanish" and number == 0
        phase_s = CHECK_EVERY_S * (number * _GOLDEN_RATIO % 1)
        trials = [
            Trial(side, failure, (number + 1) % 2, turn * _TURN_S + phase_s)
            for turn, side in enumerate([*_SIDES, *[_DEFAULT_SLURM] * has_slow], start=1)
        ]
        measured = together([partial(measure, trial, options.version) for trial in trials])
        for trial, delays in zip(trials, measured, strict=True):
            samples[trial.side].append(delays)
    return samples


if __name__ == "__main__":
    try:
        main()
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
