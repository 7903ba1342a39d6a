"""Measures `gpupool usage FILE --json` against a csv loop. A missed target is printed, not a failure."""

import argparse
import json
import math
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine, markdown_table
from benchmarks.files.exports import FORMS, RECOMMENDED, write_bomb, write_export
from benchmarks.files.processes import Cost, measure, typical

SPEEDUP_TARGET = 2
MEMORY_TARGET_MB = 1000
GROWTH_TARGET = 12
_BOMB_GIB = 16
_USAGE = (Path(sys.executable).with_name("gpupool"), "usage", "--json")
_LOOP = (sys.executable, Path(__file__).with_name("csv_loop.py"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    parser.add_argument("--rows", type=positive_int, default=1_000_000, help="(default: 1000000)")
    parser.add_argument("--rounds", type=positive_int, default=5, help="of each command (default: 5)")
    parser.add_argument("--skip-large", action="store_true", help="leave out ten times the rows")
    options = parser.parse_args()
    # An installed package has its bytecode. Without it, every command would first compile gpupool.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{describe_machine()} at the start. Times are medians of {options.rounds}.\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="gpupool-files-") as name:
        print(_against_the_loop(Path(name), options.rows, options.rounds), end="\n\n", flush=True)
        if not options.skip_large:
            print(_growth(Path(name), options.rows, options.rounds), end="\n\n", flush=True)
        print(_bomb(Path(name), options.rounds))


def _against_the_loop(folder: Path, rows: int, rounds: int) -> str:
    path, lines = folder / "jobs.txt", []
    for form in FORMS:
        write_export(path, rows, form)
        _both(path)
        # Interleaved, so that a busy moment of the machine falls on both alike.
        ours, loop = map(typical, zip(*(_both(path) for _ in range(rounds)), strict=True))
        speedup = loop.wall_s / ours.wall_s
        within = speedup >= SPEEDUP_TARGET and ours.peak_mb < MEMORY_TARGET_MB
        lines.append(
            [form.name, _size(path), _times(ours), _times(loop), f"{speedup:.2f}x", _peak(ours), _yes(within)]
        )
    target = f"{SPEEDUP_TARGET}x, in under {MEMORY_TARGET_MB} MB"
    header = [f"{rows:,} rows", "File", "gpupool (CPU)", "csv loop (CPU)", "Faster by", "Peak memory", target]
    return markdown_table(header, lines)


def _both(path: Path) -> tuple[Cost, Cost]:
    (ours, report), (loop, total) = measure([*_USAGE, path]), measure([*_LOOP, path])
    used = json.loads(report)["gpu_hours"]["used"]
    if not math.isclose(used, float(total), rel_tol=1e-12):
        raise SystemExit(f"gpupool counts {used} GPU-hours, and the loop {total}")
    return ours, loop


def _growth(folder: Path, rows: int, rounds: int) -> str:
    small, large = folder / "jobs.txt", folder / "more-jobs.txt"
    write_export(small, rows, RECOMMENDED)
    write_export(large, 10 * rows, RECOMMENDED)
    _both(large)
    samples = [[measure([*_USAGE, path])[0] for path in (small, large)] for _ in range(rounds)]
    few, many = map(typical, zip(*samples, strict=True))
    growth = many.wall_s / few.wall_s
    return markdown_table(
        ["Rows", "File", "gpupool (CPU)", "Peak memory", "Times as long", f"At most {GROWTH_TARGET}"],
        [
            [f"{rows:,}", _size(small), _times(few), _peak(few), "", ""],
            [
                f"{10 * rows:,}",
                _size(large),
                _times(many),
                _peak(many),
                f"{growth:.1f}",
                _yes(growth <= GROWTH_TARGET),
            ],
        ],
    )


def _bomb(folder: Path, rounds: int) -> str:
    path = folder / "bomb.txt.gz"
    write_bomb(path, _BOMB_GIB)
    costs, errors = zip(*(measure([*_USAGE, path], status=2) for _ in range(rounds)), strict=True)
    if "unpacks to more than" not in errors[0]:
        raise SystemExit(f"the bomb was refused for another reason: {errors[0]}")
    cost = typical(costs)
    row = [f"{_BOMB_GIB} GiB of rows", _size(path), _times(cost), _peak(cost)]
    return markdown_table(["gzip bomb", "File", "Refused in (CPU)", "Peak memory"], [row])


def _times(cost: Cost) -> str:
    return f"{cost.wall_s:.2f} s ({cost.cpu_s:.2f} s)"


def _peak(cost: Cost) -> str:
    return f"{cost.peak_mb:,.0f} MB"


def _size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:,.0f} MB"


def _yes(met: bool) -> str:
    return "yes" if met else "no"


if __name__ == "__main__":
    main()
