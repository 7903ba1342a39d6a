"""Measures a live pool against its speed targets. A missed target is printed, and is not a failure."""

import argparse
import os

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine, markdown_table, spread_of
from benchmarks.scratch_pool import scratch_pool
from benchmarks.speed import delays, idle_cpu

START_TARGET_S = 0.5
HELP_TARGET_S = 0.3
IDLE_TARGET_PERCENT = 1.0


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--samples", type=positive_int, default=30, help="of each delay (default: 30)")
    parser.add_argument("--idle-seconds", type=positive_int, default=30, help="for each pool (default: 30)")
    options = parser.parse_args()
    # An installed package has its bytecode. Without it, every command would first compile gpupool.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{describe_machine()} at the start. The GPUs are virtual.\n", flush=True)
    print(_delay_table(options.samples), end="\n\n", flush=True)
    print(_idle_table(options.idle_seconds))


def _delay_table(count: int) -> str:
    with scratch_pool("1x8") as pool:
        measures = [
            ("`gpupool run` to the job's start", START_TARGET_S, lambda: delays.start_by_command(pool)),
            ("`Client.submit` to the job's start", START_TARGET_S, lambda: delays.start_by_client(pool)),
            ("a victim's exit to the newcomer's start", START_TARGET_S, lambda: delays.handover(pool)),
            ("`gpupool --help`", HELP_TARGET_S, delays.print_help),
            ("`python -c pass`, for scale", None, delays.bare_python),
        ]
        for _, _, warm_up in measures:
            warm_up()
        # Interleaved, so that a busy moment of the machine falls on all alike.
        rounds = [[sample() for _, _, sample in measures] for _ in range(count)]
    rows = []
    for (name, target_s, _), samples in zip(measures, zip(*rounds, strict=True), strict=True):
        figures = [f"{seconds * 1000:.0f} ms" for seconds in spread_of(samples)]
        if target_s is None:
            rows.append([name, *figures, "", ""])
        else:
            within = sum(seconds < target_s for seconds in samples)
            rows.append([name, *figures, f"{target_s * 1000:.0f} ms", f"{within} of {count}"])
    return markdown_table(["Delay", "Median", "95th percentile", "Max", "Target", "Within it"], rows)


def _idle_table(seconds: int) -> str:
    with scratch_pool("1x8") as pool:
        uses = {"empty": idle_cpu.measure(pool, seconds)}
        idle_cpu.add_idle_work(pool)
        uses[f"{idle_cpu.SLEEPING_JOBS} sleeping jobs and an idle endpoint"] = idle_cpu.measure(pool, seconds)
    rows = [
        [
            name,
            use.processes,
            f"{use.percent:.2f}%",
            f"{IDLE_TARGET_PERCENT:.0f}%",
            "yes" if use.percent < IDLE_TARGET_PERCENT else "no",
        ]
        for name, use in uses.items()
    ]
    header = ["Idle pool", "Its own processes", f"Share of a core over {seconds} s", "Target", "Within it"]
    return markdown_table(header, rows)


if __name__ == "__main__":
    main()
