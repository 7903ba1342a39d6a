"""Starts a control plane on a record, and reads what its process costs."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.scale.site import FULL, Size
from gpupool import Client
from gpupool.gateway.process import stop_gateway
from gpupool.home import Home

_SECONDS_BETWEEN_ENDS = 5.0
"""At full size. It is the pace of 4,000 running jobs that last five and a half hours."""


def cpu_s_of(pid: int) -> float:
    """Of all its threads, by the kernel's clock for it."""
    return time.clock_gettime(~pid << 3 | 2)


class Served(NamedTuple):
    home: Home
    process: psutil.Process

    @property
    def client(self) -> Client:
        return Client(home=self.home.root, timeout_s=300)

    def cpu_s(self) -> float:
        return cpu_s_of(self.process.pid)

    def check_readings_are_fresh(self) -> None:
        snapshot = self.client.gpus(limit=0)
        assert snapshot.metered_gpus == snapshot.total, f"only {snapshot.metered_gpus} GPUs' readings are"

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024


@contextmanager
def served_pool(home: Home, size: Size) -> Iterator[Served]:
    end_every_s = _SECONDS_BETWEEN_ENDS * FULL.nodes / size.nodes
    command = [sys.executable, "-m", "benchmarks.scale.control_plane", home.root, size.nodes, end_every_s]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            assert process.stdout is not None
            assert process.stdout.readline(), "the control plane did not start"
            yield Served(home, psutil.Process(process.pid))
        finally:
            process.terminate()
            process.wait()
            # A gateway outlives its control plane while there are endpoints.
            stop_gateway(home.gateway)
