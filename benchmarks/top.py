"""Times how long a change in the driver takes to appear in `gpupool top`, in a terminal.

The pool is real, and the driver is the tests' stub.
"""

import argparse
import os
import pty
import random
import select
import tempfile
import time
from pathlib import Path

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine, spread_of
from tests.support.live_pool import press_ctrl_c
from tests.support.stubbed_pool import StubbedPool

TARGET_S = 2.0
_PATIENCE_S = 30.0


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.top", description=__doc__)
    parser.add_argument("--samples", type=positive_int, default=30, help="default: 30")
    options = parser.parse_args()
    print(describe_machine(), flush=True)
    screen, terminal = pty.openpty()
    with tempfile.TemporaryDirectory() as folder, StubbedPool(Path(folder)) as pool:
        pool.up().env["TERM"] = "xterm"
        with pool.started("top", stdout=terminal) as top:
            _wait_for(screen, b"4 free")
            spread = spread_of([_delay_s(pool, screen, 10 + turn % 80) for turn in range(options.samples)])
            press_ctrl_c(top)
    print(f"Median {spread.median:.2f} s, worst {spread.max:.2f} s (target: {TARGET_S:g} s).")


def _delay_s(pool: StubbedPool, screen: int, percent: int) -> float:
    # A change can come at any point between two samples.
    time.sleep(random.random())
    began_s = time.perf_counter()
    pool.stub.change("GPU-2", utilization=percent)
    _wait_for(screen, f"{percent}%".encode())
    return time.perf_counter() - began_s


def _wait_for(screen: int, text: bytes) -> None:
    seen, deadline_s = b"", time.monotonic() + _PATIENCE_S
    while text not in seen:
        if not select.select([screen], [], [], max(0, deadline_s - time.monotonic()))[0]:
            raise SystemExit(f"top did not show {text.decode()} within {_PATIENCE_S:g} s")
        seen += os.read(screen, 65536)


if __name__ == "__main__":
    main()
