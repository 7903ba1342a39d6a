"""What a whole process takes, from before it starts until it has ended."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process stands between it and this one.
_TIMER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
open(sys.argv[1], "w").write(" ".join(map(str, figures)))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure(command: Sequence[str | Path], status: int = 0) -> tuple[Cost, str]:
    """Also gives what it printed: its data, or its error if `status` is not 0."""
    with tempfile.NamedTemporaryFile("r") as figures:
        done = subprocess.run(
            [sys.executable, "-c", _TIMER, figures.name, *command], capture_output=True, text=True
        )
        if done.returncode != status:
            raise SystemExit(f"{command} ended with {done.returncode}: {done.stderr}")
        return Cost(*map(float, figures.read().split())), done.stderr if status else done.stdout


def typical(costs: Sequence[Cost]) -> Cost:
    """The median of each time, and the highest peak."""
    wall, cpu, peak = zip(*costs, strict=True)
    return Cost(statistics.median(wall), statistics.median(cpu), max(peak))
