"""Watches what needs no driver: the bus, the fabric manager, ports, the boot disk and a site's scripts."""

import logging
import os
import time
from collections.abc import Mapping
from pathlib import Path

from gpupool.agent.health import sysfs
from gpupool.agent.health.bus import Bus, check_bus
from gpupool.agent.health.fabric_manager import FabricManager
from gpupool.agent.health.scripts import Started, check_scripts
from gpupool.agent.health.watch import Clock, Pace, profiles_of
from gpupool.health.lasting import Lasting
from gpupool.health.ports import check_ports
from gpupool.health.rises import Rises
from gpupool.health.sightings import Findings

_log = logging.getLogger(__name__)


class MachineWatch:
    def __init__(self, root: Path, clock: Clock = time.monotonic) -> None:
        self._root, self._bus, self._manager = root, Bus(root), FabricManager(root)
        self._lasting, self._rises, self._clock = Lasting(), Rises(), clock

    def look(self, expected: Mapping[str, int]) -> Findings:
        gpus, ports = self._bus.gpus(), sysfs.fabric_ports(self._root)
        checks = [check_bus(gpus)]
        if gpus and self._bus.switches():
            checks.append(self._manager.check())
        if ports or expected.get("ports"):
            checks.append(check_ports(ports, profiles_of(expected).expected()))
        # A mere folder lies on some other machine's disk.
        if os.path.ismount(os.path.realpath(self._root)):
            checks.append(sysfs.check_boot_disk(self._root))
        now_s = self._clock()
        times_down = {port.name: port.times_down for port in ports if port.times_down is not None}
        symptoms = [one for check in checks for one in check.symptoms]
        symptoms += self._rises.of_ports(times_down, now_s)
        return Findings(self._lasting.conditions(symptoms, now_s))

    def close(self) -> None:
        pass


class ScriptWatch:
    def __init__(self, root: Path, pace: Pace) -> None:
        self._root, self._pace, self._lasting = root, pace, Lasting()
        self._started: Started = {}
        self._not_run: set[tuple[str, str]] = set()

    def look(self, expected: Mapping[str, int]) -> Findings:
        checks = check_scripts(self._root, self._pace.script_deadline_s, self._started)
        not_run = {(check.name, check.detail) for check in checks if not check.has_run}
        for name, why in sorted(not_run - self._not_run):
            _log.warning("the health check %s did not run: %s", name, why)
        self._not_run = not_run
        symptoms = [symptom for check in checks for symptom in check.symptoms]
        return Findings(self._lasting.conditions(symptoms, time.monotonic()))

    def close(self) -> None:
        pass
