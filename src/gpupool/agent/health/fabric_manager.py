"""Whether NVIDIA's fabric manager runs. NVSwitches need it, and before Hopper NVML does not tell."""

import os
from pathlib import Path

from gpupool.agent.health.sysfs import text_of
from gpupool.health.examination import Check, Symptom, not_run

_NAME = "fabric manager"
_PROCESS = "nv-fabricmanage"
"""As the kernel cuts its name."""


class FabricManager:
    def __init__(self, root: Path) -> None:
        self._processes = root / "proc"
        self._pid = ""

    def check(self) -> Check:
        if not self._is_it(self._pid):
            # Whoever sees the kernel's own threads sees every process.
            if text_of(self._processes / "2/comm") != "kthreadd":
                return not_run(_NAME, "the host's processes cannot be seen from here")
            self._pid = next(filter(self._is_it, os.listdir(self._processes)), "")
        if self._pid:
            return Check(_NAME, f"it runs as process {self._pid}")
        evidence = "the node has NVSwitches, and nv-fabricmanager is not running"
        return Check(_NAME, evidence, [Symptom("fabric-not-ready", _NAME, [evidence])])

    def _is_it(self, pid: str) -> bool:
        return pid.isdecimal() and text_of(self._processes / pid / "comm") == _PROCESS
