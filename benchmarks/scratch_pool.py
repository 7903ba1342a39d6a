"""A live pool that exists for one measurement."""

import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from tests.support.live_pool import LivePool


@contextmanager
def scratch_pool(gpus: str, policy: str | None = None) -> Iterator[LivePool]:
    # A pool outlives whoever started it, so being terminated must unwind too.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(prefix="gpupool-bench-") as folder, LivePool(folder) as pool:
            yield pool.up(policy, gpus=gpus)
    finally:
        signal.signal(signal.SIGTERM, previous)
