"""A stand-in for NVIDIA's driver library, which the real nvidia-ml-py binding loads."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.needs import missing

DRIVER_NOT_LOADED = 9
GPU_IS_LOST = 15
NOT_SUPPORTED = -1


@dataclass(frozen=True)
class StubGpu:
    uuid: str
    bus: int
    minor: int
    name: str = "NVIDIA H100 80GB HBM3"
    memory_gib: int = 80
    mig: int = 0
    error: int = 0


class NvmlStub:
    def __init__(self, folder):
        if not shutil.which("cc"):
            missing("needs a C compiler for the NVML stub")
        self._folder = folder
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)

    def environment(self, gpus=(), init_error=0, hangs=False):
        """The variables under which a new process sees these GPUs."""
        lines = ["hang" if hangs else f"init {init_error}"]
        lines += [f"{g.error} {g.bus} {g.minor} {g.mig} {g.memory_gib} {g.uuid} {g.name}" for g in gpus]
        scenario = self._folder / "scenario"
        scenario.write_text("\n".join(lines) + "\n")
        return {"LD_LIBRARY_PATH": str(self._folder), "NVML_STUB_SCENARIO": str(scenario)}
