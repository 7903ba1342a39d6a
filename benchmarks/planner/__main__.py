"""Times a replay of ITP beside a bare queue simulation, and the whole plan; and compares their sizes."""

import argparse
import gc
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine, markdown_table
from benchmarks.planner.counting import fewest_gpus, in_order, passing
from benchmarks.planner.erlang import compare
from benchmarks.replay.traces import DATA, DAY_S, JOBS, Job, read_jobs
from gpupool.domain.specs.pool import PoolSpec
from gpupool.planner.replay.scenario import Jobs, Scenario
from gpupool.planner.replay.simulator import replay
from gpupool.policy.demand import Ask

_NODE_GPUS = 8
_TRACE_S = 60 * DAY_S
_WINDOWS_IN_A_WEEK = 7 * 24 * 6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.planner", description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, metavar="DIR", help="default: ../shared/data")
    parser.add_argument("--samples", type=positive_int, default=3, help="of each replay (default: 3)")
    options = parser.parse_args()
    jobs = sorted(read_jobs(options.data / JOBS), key=lambda job: job.submitted_s)
    if not jobs:
        parser.error(f"{options.data / JOBS} has no traces")
    print(f"{describe_machine()} at the start.\n", flush=True)
    shared_gpus = _whole_plans(options.data)
    _counted_sizes(jobs)
    _replays(jobs, shared_gpus // _NODE_GPUS, options.samples)
    figures = compare(nodes=2, node_gpus=4, load=5.6, jobs=1_000_000)
    rows = [[name, *(f"{number:.4f}" for number in figure)] for name, figure in figures.items()]
    print("", markdown_table(["M/M/8 at 70%", "Erlang C", "Simulated", "Standard error"], rows), sep="\n")


def _whole_plans(data: Path) -> int:
    traces = sorted((data / JOBS).glob("*.csv"))
    with tempfile.TemporaryDirectory() as folder:
        week = Path(folder) / "servegen.csv"
        lines = (data / "requests/servegen/m-small-10min.csv").read_text().splitlines(keepends=True)
        week.write_text("".join(lines[: 1 + _WINDOWS_IN_A_WEEK]))
        plans = {"ITP": _plan(traces), "with ServeGen": _plan([*traces, week, "--replica-throughput", "10"])}
    rows = []
    for name, (plan, seconds, peak_mb) in plans.items():
        sizes = [plan[method][side] for method in ("peak", "replay") for side in ("separate", "shared")]
        spread = "{low} to {high}".format(**plan["replay"]["shared_range"])
        rows.append([name, *sizes, spread, f"{seconds:.0f} s", f"{peak_mb:.0f} MB"])
    header = ["Plan", "Peak, separate", "shared", "Replay, separate", "shared", "Range", "Time", "Memory"]
    print(markdown_table(header, rows), end="\n\n", flush=True)
    return int(plans["ITP"][0]["replay"]["shared"])


def _plan(arguments: Sequence[str | Path]) -> tuple[dict[str, Any], float, float]:
    """With its time, and the most memory that all its processes had together."""
    command = [sys.executable, "-m", "gpupool", "plan", "--json", *arguments]
    with tempfile.TemporaryFile() as output:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(True)]))
            time.sleep(0.1)
        if process.returncode:
            raise SystemExit(f"{command} ended with {process.returncode}")
        output.seek(0)
        return json.load(output), time.perf_counter() - began, peak / 1e6


def _counted_sizes(jobs: Sequence[Job]) -> None:
    clusters = [
        [job for job in jobs if job.cluster == name] for name in sorted({job.cluster for job in jobs})
    ]
    rows = []
    for name, simulation in (("any job that fits passes", passing), ("no job passes", in_order)):
        size = partial(fewest_gpus, simulation, max_wait_s=3600, step=_NODE_GPUS)
        apart = [size(own) for own in clusters]
        rows.append([name, sum(apart), size(jobs), " ".join(map(str, apart))])
    print(
        markdown_table(["Counting GPUs only", "Separate", "Shared", "Each cluster"], rows),
        end="\n\n",
        flush=True,
    )


def _replays(jobs: Sequence[Job], nodes: int, samples: int) -> None:
    longer = [
        job._replace(submitted_s=job.submitted_s + turn * _TRACE_S) for turn in range(10) for job in jobs
    ]
    runs: dict[str, Callable[[], object]] = {
        "bare: any job that fits passes": partial(passing, jobs, nodes * _NODE_GPUS),
        "bare: no job passes": partial(in_order, jobs, nodes * _NODE_GPUS),
        "replay": partial(replay, _scenario(jobs), nodes),
        "replay, ten times as long": partial(replay, _scenario(longer), nodes),
        "replay, ten times as large": partial(
            replay, _scenario([job for job in jobs for _ in range(10)]), 10 * nodes
        ),
    }
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    # As in the planner's own processes.
    gc.disable()
    for _ in range(samples):
        for name, run in runs.items():
            gc.collect()
            began = time.process_time()
            run()
            seconds[name].append(time.process_time() - began)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    rows = [
        [
            name,
            f"{one:.3f} s",
            f"{len(jobs) * (10 if 'ten' in name else 1) / one:,.0f}",
            f"{one / medians['replay']:.3f}",
            f"{medians['replay'] / one:.1f}",
        ]
        for name, one in medians.items()
    ]
    print(
        markdown_table(
            [
                f"{len(jobs):,} jobs on {nodes} nodes",
                "CPU",
                "Jobs a second",
                "In replays",
                "A replay, in these",
            ],
            rows,
        )
    )


def _scenario(jobs: Sequence[Job]) -> Scenario:
    shapes = {(job.cluster, job.gpus): -(-job.gpus // _NODE_GPUS) for job in jobs}
    asks = {(team, gpus): Ask(team, 1, gpus // nodes, nodes, "gpu") for (team, gpus), nodes in shapes.items()}
    columns = Jobs(
        [int(job.submitted_s * 1000) for job in jobs],
        [int(job.duration_s * 1000) for job in jobs],
        [asks[job.cluster, job.gpus] for job in jobs],
    )
    length_ms = columns.submit_ms[-1]
    return Scenario(length_ms=length_ms, node_gpus=_NODE_GPUS, gpu_type="gpu", pool=PoolSpec(), jobs=columns)


if __name__ == "__main__":
    main()
