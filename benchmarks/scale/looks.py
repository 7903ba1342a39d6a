"""What it costs to look at the pool."""

import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.scale.served_pool import Served
from tests.support.live_pool import BIN


class Look(NamedTuple):
    wall_s: float
    cpu_s: float
    """The control plane's, with whatever else it did meanwhile."""


def measure_looks(served: Served, samples: int) -> dict[str, Look]:
    """Just after the agents have stopped."""
    looks = {
        "`/metrics`": _median(served, partial(_scrape, served), samples),
        "a frame of `gpupool top`": _median(served, partial(served.client.gpus, limit=50), samples),
    }
    served.check_readings_are_fresh()
    for name in ("status", "ps", "nodes"):
        looks[f"`gpupool {name}`"] = _median(served, partial(_command, served, name), samples)
    return looks


def _median(served: Served, look: Callable[[], object], samples: int) -> Look:
    taken = []
    for _ in range(samples):
        cpu_s, began_s = served.cpu_s(), time.monotonic()
        look()
        taken.append(Look(time.monotonic() - began_s, served.cpu_s() - cpu_s))
    return Look(*map(statistics.median, zip(*taken, strict=True)))


def _command(served: Served, name: str) -> None:
    subprocess.run(
        [BIN / "gpupool", name], env={"GPUPOOL_HOME": served.home.root}, check=True, capture_output=True
    )


def _scrape(served: Served) -> None:
    url, token = (one.read_text().strip() for one in (served.home.address, served.home.admin_token))
    request = urllib.request.Request(f"{url}/metrics", headers={"Authorization": f"Bearer {token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        answer.read()
