"""A stand-in for NVIDIA's driver library, which the real nvidia-ml-py binding loads.

    stub = NvmlStub(folder)                     # or old_driver=True: no GPM, energy counter or newer names
    pool.env |= stub.environment([StubGpu(f"GPU-{n}", bus=n + 1, minor=n) for n in range(8)])
    pool.gpupool("up", "--detach", *FREE_PORTS)

Processes that already run see each of these at their next call:

    stub.change("GPU-0", utilization=90, sm_activity=60, power_w=400, processes={pid: 2048})
    stub.change("GPU-1", temperature_c=NOT_SUPPORTED)    # any number, and `processes`
    stub.change("GPU-2", error=GPU_IS_LOST)              # every call about it fails; error=0 mends it
    stub.change("GPU-3", energy_mj=0)                    # the counter restarts, and goes on rising by power_w
    stub.hang()                                          # every call blocks until stub.hang(False)

A local pool takes `stub.root` for the machine's /, so that this one's kernel log and disk count for nothing.
On Slurm, give each node a stub in a folder of its own: `pool.start_agent("n1", env=stub.environment(gpus))`.
Where the tests run in a container, a stranger counts as one only if it has a file `.../dev/nvidia0` open.
"""

import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpupool.agent.health import virtual_machine
from gpupool.agent.health.node_root import ROOT_VARIABLE
from tests.support.needs import missing

DRIVER_NOT_LOADED = 9
GPU_IS_LOST = 15
NOT_SUPPORTED = -1
RESERVED_MIB = 512
"""An old driver counts this much more as used."""


@dataclass(frozen=True)
class StubGpu:
    uuid: str
    bus: int
    minor: int
    name: str = "NVIDIA H100 80GB HBM3"
    memory_gib: int = 80
    mig: int = 0
    error: int = 0
    utilization: int = 0
    """In percent, like `sm_activity`."""
    sm_activity: int = 0
    memory_used_mib: int = 0
    power_w: float = 70
    energy_mj: int = 10**9
    temperature_c: int = 30
    processes: Mapping[int, int] | int = field(default_factory=dict)
    """MiB by pid."""
    remap_pending: int = 0
    remap_failed: int = 0
    sram_worn: int = 0
    clock_events: int = 0
    nvlinks: int = 18
    fabric_state: int = 3
    pcie_lanes: int = 16
    recovery_action: int = 0
    uncorrected_errors: int = 0
    corrected_errors: int = 0
    pcie_replays: int = 0
    nvlink_replays: int = 0
    """Of its first link."""


class NvmlStub:
    def __init__(self, folder, old_driver=False):
        if not shutil.which("cc"):
            missing("needs a C compiler for the NVML stub")
        self._folder, self.root = folder, folder / "stub-node"
        virtual_machine.create(self.root)
        source, flags = Path(__file__).with_suffix(".c"), ["-DOLD_DRIVER"] if old_driver else []
        library = folder / "libnvidia-ml.so.1"
        subprocess.run(["cc", "-shared", "-fPIC", *flags, "-o", library, source], check=True)

    def environment(self, gpus=(), init_error=0, hangs=False, call_cost_us=0):
        """The variables under which a new process sees these GPUs. `call_cost_us` is CPU time."""
        self._gpus, self._written_s = {gpu.uuid: gpu for gpu in gpus}, time.time()
        self._init_error, self._call_cost_us = init_error, call_cost_us
        self.hang(hangs)
        return {
            "LD_LIBRARY_PATH": str(self._folder),
            "NVML_STUB_SCENARIO": str(self._folder / "scenario"),
            ROOT_VARIABLE: str(self.root),
        }

    def change(self, uuid, **fields):
        self._count_energy()
        self._gpus[uuid] = replace(self._gpus[uuid], **fields)
        self._write()

    def hang(self, hangs=True):
        self._hangs = hangs
        self._write()

    def _count_energy(self):
        before_s, self._written_s = self._written_s, time.time()
        for uuid, gpu in self._gpus.items():
            if NOT_SUPPORTED not in (gpu.energy_mj, gpu.power_w):
                taken_mj = int(gpu.power_w * 1000 * (self._written_s - before_s))
                self._gpus[uuid] = replace(gpu, energy_mj=gpu.energy_mj + taken_mj)

    def _write(self):
        lines = [(self._init_error, int(self._hangs), self._call_cost_us)]
        lines += map(self._line, self._gpus.values())
        draft = self._folder / "scenario.draft"
        draft.write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
        draft.replace(self._folder / "scenario")

    def _line(self, gpu):
        processes = [NOT_SUPPORTED]
        if gpu.processes != NOT_SUPPORTED:
            processes = [len(gpu.processes), *(number for pair in gpu.processes.items() for number in pair)]
        return (
            *(gpu.error, gpu.bus, gpu.minor, gpu.mig, gpu.memory_gib, gpu.utilization, gpu.sm_activity),
            *(gpu.temperature_c, gpu.memory_used_mib, max(round(gpu.power_w * 1000), NOT_SUPPORTED)),
            *(gpu.energy_mj, self._written_s, *processes),
            *(gpu.remap_pending, gpu.remap_failed, gpu.sram_worn, gpu.clock_events, gpu.nvlinks),
            *(gpu.fabric_state, gpu.pcie_lanes, gpu.recovery_action, gpu.uncorrected_errors),
            *(gpu.corrected_errors, gpu.pcie_replays, gpu.nvlink_replays, gpu.uuid, gpu.name),
        )
