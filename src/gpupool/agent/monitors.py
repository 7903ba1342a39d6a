"""Keeps the monitors of readings and of health running beside a Slurm node's agent."""

import logging
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from gpupool.agent.telemetry import lifetime
from gpupool.agent.telemetry.monitor import NO_DRIVER_STATUS
from gpupool.agent.telemetry.plan import Plan, SlurmNode
from gpupool.domain.wire.agent_credential import AgentCredential
from gpupool.runner.slurm_spool import RUNS_FOLDER
from gpupool.version import VERSION

READINGS_FOLDER = "readings"
HEALTH_FOLDER = "health"
TEND_S = 2.0
"""A dead health monitor is back before the control plane misses its heartbeat."""
_RESTART_S = 5.0
_LAST_REPORT_S = 3.0

_log = logging.getLogger(__name__)


class _Monitor:
    def __init__(self, gives: str, command: list[str], credential: AgentCredential) -> None:
        self._gives, self._command, self._credential = gives, command, credential
        self.child: subprocess.Popen[bytes] | None = None
        self._start_due_s = 0.0

    def tend(self) -> None:
        if self.child and self.child.poll() in (None, NO_DRIVER_STATUS):
            return
        if time.monotonic() < self._start_due_s:
            return
        self._start_due_s = time.monotonic() + _RESTART_S
        try:
            # Its arguments are for all to see, so the secret goes on stdin.
            with open(os.memfd_create("gpupool-credential"), "w+") as credential:
                credential.write(self._credential.line)
                credential.seek(0)
                command = [*self._command, str(os.getpid())]
                self.child = subprocess.Popen(command, stdin=credential, process_group=0)
        except OSError as error:
            _log.warning("no %s: cannot start the monitor: %s", self._gives, error.strerror)


class Monitors:
    """Both end with the agent, however it ends."""

    def __init__(
        self, credential: AgentCredential, spool: Path, root: Path, exporter_url: str | None
    ) -> None:
        folder = spool / credential.node
        place = SlurmNode(credential.node, str(folder / RUNS_FOLDER))
        plan = msgspec.json.encode(Plan(VERSION, str(folder / READINGS_FOLDER), place, exporter_url))
        self._readings = _Monitor("GPU readings", lifetime.command_for("monitor", plan.decode()), credential)
        health = [sys.executable, "-P", "-m", f"{__package__}.health.monitor"]
        self._health = _Monitor(
            "health reports", [*health, str(root), str(folder / HEALTH_FOLDER)], credential
        )

    def tend(self) -> None:
        self._health.tend()
        self._readings.tend()

    def close(self) -> None:
        """Gives the health monitor time to say that the machine is going down."""
        if child := self._health.child:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_LAST_REPORT_S)
