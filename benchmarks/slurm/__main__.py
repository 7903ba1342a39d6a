"""Measures the Slurm engine against its targets, on test clusters that it starts. Needs root."""

import argparse
import cProfile
import os
import pstats
import sys
from functools import partial
from pathlib import Path

import pytest

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine
from benchmarks.replay import traces
from benchmarks.slurm import cycle, destruction, handover, report, workload
from benchmarks.slurm.handover import Case
from benchmarks.slurm.sides import Side
from benchmarks.slurm.together import together
from tests.support.needs import SHARED_DATA, need_root
from tests.support.slurm import programs
from tests.support.slurm.lab import VERSIONS

_OURS = Side("gpupool", is_ours=True)
_PEER = Side("Slurm's QOS preemption", is_ours=False)
_REPLAYED = (
    _OURS._replace(loss_clock=workload.COMPRESSION),
    _OURS._replace(name="gpupool, its loss rule not compressed"),
    _PEER,
    _PEER._replace(name="Slurm's, with `preempt_youngest_first`", youngest_first=True),
)
# Slurm keeps a requeued job waiting for 11 s, so the peer also gets a replica that outstays that.
_CASES = (Case(_OURS, False, 0), Case(_OURS, True, 0), Case(_PEER, True, 0), Case(_PEER, True, 11))
_PROFILE_LINES = 35


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    parts = [options.part] if options.part else list(_PARTS)
    if "destroyed" in parts and not any((options.data / traces.JOBS).glob("*.csv")):
        folder, source = options.data / traces.JOBS, traces.SOURCES[traces.JOBS]
        parser.error(f"no CSV file in {folder}. Put {source} there, or give --data")
    if options.seconds < 2 * workload.WAVE_S:
        parser.error(f"one wave of replicas needs --seconds {2 * workload.WAVE_S}")
    need_root("to run a Slurm cluster")
    programs.unpacked(options.version)
    # An installed package has its bytecode. Without it, every runner would first compile gpupool.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"Slurm {options.version} on {describe_machine()} at the start. The GPUs are fake.", flush=True)
    for part in parts:
        print(f"\n{_PARTS[part](options)}", flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.slurm", description=__doc__)
    add = parser.add_argument
    add("part", nargs="?", choices=list(_PARTS), help="default: all")
    add("--version", choices=VERSIONS, default=VERSIONS[0], help=f"of Slurm (default: {VERSIONS[0]})")
    add("--data", type=Path, default=SHARED_DATA, metavar="DIR", help="default: ../shared/data")
    add("--seconds", type=positive_int, default=240, help="destroyed: of the workload (default: 240)")
    add("--seed", type=positive_int, default=1, help="destroyed: of the workload (default: 1)")
    add("--samples", type=positive_int, default=10, help="handover: of each delay (default: 10)")
    add("--pending", type=positive_int, default=5000, help="cycle: jobs that wait (default: 5000)")
    add("--rounds", type=positive_int, default=30, help="cycle: of each measurement (default: 30)")
    add("--profile", action="store_true", help="cycle: also show where its time goes")
    return parser


def _destroyed(options: argparse.Namespace) -> str:
    drawn = workload.draw(traces.read_jobs(options.data / traces.JOBS), options.seconds, options.seed)
    outcomes = together([partial(destruction.play, side, options.version, drawn) for side in _REPLAYED])
    tables = report.destruction_tables(dict(zip(_REPLAYED, outcomes, strict=True)), drawn.seconds)
    return f"{report.describe_workload(drawn, options.seed)}\n\n{tables}"


def _handover(options: argparse.Namespace) -> str:
    samples = together([partial(handover.measure, case, options.version, options.samples) for case in _CASES])
    return report.handover_table(dict(zip(_CASES, samples, strict=True)))


def _cycle(options: argparse.Namespace) -> str:
    profile = cProfile.Profile() if options.profile else None
    cycles = cycle.measure(options.version, options.pending, options.rounds, profile)
    if profile:
        pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(_PROFILE_LINES)
    return report.cycle_table(cycles, options.pending)


_PARTS = {"destroyed": _destroyed, "handover": _handover, "cycle": _cycle}

if __name__ == "__main__":
    try:
        main()
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
