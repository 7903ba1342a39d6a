"""The CPU that a node's agent, its monitors and their probes use for 8 GPUs.

    python -m benchmarks.agent [--seconds 60] [--call-cost-us 0]

The driver is the tests' stub, whose calls cost next to nothing unless told. A real driver's are dearer.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.figures import describe_machine, markdown_table
from gpupool.domain.health.report import HealthReceipt
from tests.agent.machine import Machine
from tests.agent.rig import Site
from tests.support.nvml_stub import NvmlStub, StubGpu

GPUS = 8
PROCESSES_ON_EACH = 2
TARGET_PERCENT = 1.0
_SETTLE_SAMPLES = 5
_PROCESSES = ("agent", "readings monitor", "readings probe", "health monitor", "health probe")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--call-cost-us", type=int, default=0, help="CPU time of each call to the driver")
    arguments = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        site = Site(Path(folder))
        stack.callback(site.stop_plane)
        stack.callback(site.kill_agent)
        gpus = [_busy_gpu(number, stack) for number in range(GPUS)]
        _equip(Machine(site.node_root))
        site.reports.receipt = HealthReceipt(next_s=5, expected={"gpus": GPUS, "ports": GPUS})
        site.start_agent(env=NvmlStub(site.folder).environment(gpus, call_cost_us=arguments.call_cost_us))
        for _ in range(_SETTLE_SAMPLES):
            site.sink.wait_for(timeout_s=60)
        _measure(site, arguments.seconds)


def _equip(machine: Machine) -> None:
    for number in range(GPUS):
        machine.put_on_bus(number + 1)
        machine.set_port(number)


def _busy_gpu(number: int, stack: ExitStack) -> StubGpu:
    processes = [stack.enter_context(subprocess.Popen(["sleep", "86400"])) for _ in range(PROCESSES_ON_EACH)]
    for process in processes:
        stack.callback(process.kill)
    memory = {process.pid: 30_000 for process in processes}
    uuid = f"GPU-{number:08}-0000-0000-0000-000000000000"
    return StubGpu(uuid, number + 1, number, utilization=95, sm_activity=70, power_w=600, processes=memory)


def _measure(site: Site, seconds: float) -> None:
    processes = [psutil.Process(site.agent.pid), *site.helpers(), *site.helpers("health")]
    before_s, delivered = [_cpu_seconds(process) for process in processes], len(site.sink.deliveries)
    began_s = time.monotonic()
    # Whole samples, since slow ones are few.
    time.sleep(seconds)
    site.sink.wait_for(timeout_s=60)
    elapsed_s = time.monotonic() - began_s
    shares = [
        100 * (_cpu_seconds(one) - spent) / elapsed_s for one, spent in zip(processes, before_s, strict=True)
    ]
    deliveries = site.sink.deliveries[delivered:]
    listed = {
        sum(len(gpu.processes) for gpu in one.gpus) for _, readings, _ in deliveries for one in readings
    }
    if listed != {GPUS * PROCESSES_ON_EACH}:
        raise RuntimeError("not every reading had every GPU's processes")
    if (report := site.reports.all[-1]).blind or report.conditions or len(report.hardware) != GPUS:
        raise RuntimeError(f"the health monitor did not see a sound node: {report}")
    rows = [
        (name, f"{share:.2f}%", f"{process.memory_info().rss / 2**20:.0f} MiB")
        for name, share, process in zip(_PROCESSES, shares, processes, strict=True)
    ]
    print(markdown_table(("Process", "Of one core", "Memory"), rows))
    print(
        f"{sum(shares[:3]):.2f}% for the agent and readings, with a delivery over TLS every "
        f"{elapsed_s / len(deliveries):.1f} s, and {sum(shares[3:]):.2f}% for health "
        f"(target: under {TARGET_PERCENT:g}% each). The driver is a stub."
    )


def _cpu_seconds(process: psutil.Process) -> float:
    # The id that clock_getcpuclockid(3) gives: all its threads, to the nanosecond.
    return time.clock_gettime((~process.pid << 3) | 2)


if __name__ == "__main__":
    main()
