"""Keeps a monitor running beside a Slurm node's agent, and never waits for it."""

import logging
import os
import subprocess
import time
from pathlib import Path

import msgspec

from gpupool.agent.telemetry import lifetime
from gpupool.agent.telemetry.monitor import NO_DRIVER_STATUS
from gpupool.agent.telemetry.plan import Plan, SlurmNode
from gpupool.domain.agent_credential import AgentCredential
from gpupool.runner.slurm_spool import RUNS_FOLDER
from gpupool.version import VERSION

READINGS_FOLDER = "readings"
_RESTART_S = 5.0

_log = logging.getLogger(__name__)


class AgentsMonitor:
    def __init__(self, credential: AgentCredential, root: Path, exporter_url: str | None) -> None:
        folder = root / credential.node
        place = SlurmNode(credential.node, str(folder / RUNS_FOLDER))
        self._plan = msgspec.json.encode(Plan(VERSION, str(folder / READINGS_FOLDER), place, exporter_url))
        self._credential = credential
        self._child: subprocess.Popen[bytes] | None = None
        self._start_due_s = 0.0

    def tend(self) -> None:
        if self._child and self._child.poll() in (None, NO_DRIVER_STATUS):
            return
        if time.monotonic() < self._start_due_s:
            return
        self._start_due_s = time.monotonic() + _RESTART_S
        try:
            # Its arguments are for all to see, so the secret goes on stdin.
            with open(os.memfd_create("gpupool-credential"), "w+") as credential:
                credential.write(self._credential.line)
                credential.seek(0)
                command = lifetime.command_for("monitor", self._plan.decode(), os.getpid())
                self._child = subprocess.Popen(command, stdin=credential, process_group=0)
        except OSError as error:
            _log.warning("no GPU readings: cannot start the monitor: %s", error.strerror)
