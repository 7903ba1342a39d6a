"""Times `gpupool cluster create` from reachable test hosts to the end of a first job. Needs root."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine, markdown_table
from tests.support.hosts.site import EXPORT, Site
from tests.support.needs import need_root
from tests.support.operator import Operator


class Sample(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of the whole machine, which all hosts share."""


def measure(workers: int, has_packages: bool) -> Sample:
    with Site(baked=has_packages) as site, site.inside(), tempfile.TemporaryDirectory() as folder:
        head = site.boot("head")
        nodes = [site.boot(f"w{number}", gpus=8).address for number in range(1, workers + 1)]
        operator = Operator(site, Path(folder))
        keys = {"onprem": {"head": head.address}, "storage": {"source": EXPORT}, "users": {"ana": {}}}
        operator.write(provider="onprem", nodes=nodes, **keys)
        began_s, began_cpu_s = time.monotonic(), _cpu_s()
        operator.create()
        operator.sign_in()
        ana = operator.client_of("ana")
        job = ana.wait(ana.submit({"nodes": workers, "gpus": 8, "command": "true"}).id, timeout_s=120)
        if job.state != "succeeded":
            raise RuntimeError(f"the first job {job.state}: {job.reason}")
        operator.sign_out()
        return Sample(time.monotonic() - began_s, _cpu_s() - began_cpu_s)


def _cpu_s() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system + times.irq + times.softirq)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--samples", type=positive_int, default=3, help="of each case (default: 3)")
    samples = parser.parse_args().samples
    need_root("to run test hosts")
    print(f"On {describe_machine()}. The GPUs are stubs.\n", flush=True)
    rows = []
    for has_packages in (False, True):
        taken = [(measure(3, has_packages), measure(15, has_packages)) for _ in range(samples)]
        few, many = (sorted(side)[samples // 2] for side in zip(*taken, strict=True))
        cells = [f"{one.seconds:.0f} s ({one.cpu_seconds:.0f} s of CPU)" for one in (few, many)]
        image = "has the nodes' packages" if has_packages else "bare"
        rows.append([image, *cells, f"{many.seconds / few.seconds:.2f}"])
    print(markdown_table(["Image", "4 hosts (target 180 s)", "16 hosts", "Ratio (target 2)"], rows))


if __name__ == "__main__":
    main()
