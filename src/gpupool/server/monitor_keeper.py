"""Keeps a GPU monitor running beside the control plane of one machine. It stays for as long as work runs."""

import logging
import os
import subprocess
import threading
import time

import msgspec

from gpupool.agent.telemetry import lifetime
from gpupool.agent.telemetry.local_origins import has_live_runner
from gpupool.agent.telemetry.plan import MonitorFolder, OneMachine, Plan
from gpupool.engines.local.launcher import names
from gpupool.home import Home, write_private
from gpupool.version import VERSION

_LOOK_S = 1.0
_LEAVES_WITHIN_S = 5.0
_LEAVE_POLL_S = 0.02

_log = logging.getLogger(__name__)


class MonitorKeeper:
    """It adopts a monitor that has the same plan. One with another leaves by itself."""

    def __init__(self, home: Home, exporter_url: str | None) -> None:
        self.folder = MonitorFolder(home.readings)
        self._records = home.launcher / names.SPOOL_FOLDER
        place = OneMachine(str(self._records))
        self._plan = msgspec.json.encode(Plan(VERSION, str(home.readings), place, exporter_url))
        home.readings.mkdir(0o700, exist_ok=True)
        write_private(self.folder.plan, self._plan)
        self._plan_fd = lifetime.hold(self.folder.plan)
        self._child: subprocess.Popen[bytes] | None = None
        self._problem = ""
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="monitor-keeper", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Returns once the monitor has left, unless work goes on."""
        self._is_closed.set()
        self._thread.join()
        os.close(self._plan_fd)
        if self._records.exists() and not has_live_runner(self._records):
            gives_up_s = time.monotonic() + _LEAVES_WITHIN_S
            while self._has_monitor() and time.monotonic() < gives_up_s:
                time.sleep(_LEAVE_POLL_S)

    def _keep(self) -> None:
        while not self._is_closed.is_set():
            try:
                if not self._has_monitor():
                    self._start()
            except OSError as error:
                if str(error) != self._problem:
                    _log.error("no GPU readings: cannot start the monitor: %s", error)
                self._problem = str(error)
            self._is_closed.wait(_LOOK_S)

    def _has_monitor(self) -> bool:
        is_own_alive = self._child is not None and self._child.poll() is None
        return is_own_alive or lifetime.is_held(self.folder.monitor_lock)

    def _start(self) -> None:
        with self.folder.log.open("ab") as log:
            self._child = subprocess.Popen(
                lifetime.command_for("monitor", self._plan.decode()),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
