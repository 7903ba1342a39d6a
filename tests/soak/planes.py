"""Keeps a control plane and its standby running, as a service manager would, and times takeovers."""

import os
import signal
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import suppress
from itertools import cycle

from gpupool.domain.errors import PoolError
from gpupool.home import Home
from tests.support.live_pool import BIN, is_alive

_RESTART_PAUSE_S = 2
_GIVES_UP_S = 60


class ControlPlanes:
    def __init__(self, pool):
        self._pool, self._home = pool, Home(pool.home)
        self._started = {}
        """With the file of each one's output."""
        self._next_start_s = 0
        self._timer, self._turns = None, cycle((True, True, False))
        self.wants_standby = True
        self.takeovers_s = defaultdict(list)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wants_standby = False
        self.keep()

    @property
    def is_timing(self):
        return self._timer is not None and self._timer.is_alive()

    def keep(self):
        active = self._home.control_plane_pid()
        others = [one for one in self._started if one.poll() is None and one.pid != active]
        if active and not self.wants_standby:
            for process in others:
                process.kill()
        elif not others and time.monotonic() > self._next_start_s:
            self._next_start_s = time.monotonic() + _RESTART_PAUSE_S
            log = self._pool.folder / f"plane-{len(self._started)}.log"
            with log.open("w") as output:
                streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": output}
                self._started[subprocess.Popen([BIN / "gpupool", "up"], env=self._pool.env, **streams)] = log

    def strike(self, how, is_undisturbed):
        """Of the takeovers that nothing else is in the way of, two in three are timed.

        Further faults wait for those, and may hit the others halfway.
        """
        if (pid := self._home.control_plane_pid()) is None:
            return False
        is_ready = any(
            one.poll() is None and one.pid != pid and "stands by" in log.read_text()
            for one, log in self._started.items()
        )
        os.kill(pid, how)
        if is_ready and is_undisturbed and next(self._turns):
            self._timer = threading.Thread(target=self._time, args=(pid, how), daemon=True)
            self._timer.start()
        return True

    def log(self):
        return "".join(log.read_text() for log in self._started.values())

    def _time(self, pid, how):
        """Until the API answers again."""
        began_s = time.monotonic()
        while time.monotonic() - began_s < _GIVES_UP_S:
            with suppress(PoolError):
                if not is_alive(pid) and self._pool.client.status():
                    break
            time.sleep(0.05)
        name = "after a kill" if how == signal.SIGKILL else "from one that hangs"
        self.takeovers_s[name].append(time.monotonic() - began_s)
