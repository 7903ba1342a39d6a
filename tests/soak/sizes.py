"""How large each long-lived process is, over each of its lives."""

import time
from collections import defaultdict
from contextlib import suppress

import psutil

from gpupool.gateway.process import running_gateway
from gpupool.home import Home
from tests.soak.verdicts import Size

_EVERY_S = 1.0


class Sizes:
    def __init__(self, pool):
        self._pool, self._home, self._due_s = pool, Home(pool.home), 0
        self.lives = {kind: defaultdict(list) for kind in ("control plane", "gateway", "agent")}

    def sample(self):
        if (now_s := time.monotonic()) < self._due_s:
            return
        self._due_s = now_s + _EVERY_S
        for kind, pid in self._pids():
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                size = Size(
                    now_s, process.memory_info().rss / 2**20, process.num_fds(), process.num_threads()
                )
                self.lives[kind][pid].append(size)

    def course(self, kind):
        life = max(self.lives[kind].values(), key=len)
        return " ".join(f"{size.mib:.1f}" for size in life[:: max(1, len(life) // 16)])

    def _pids(self):
        if pid := self._home.control_plane_pid():
            yield "control plane", pid
        if gateway := running_gateway(self._home.gateway):
            with suppress(psutil.NoSuchProcess):
                yield from (("gateway", worker.pid) for worker in psutil.Process(gateway.pid).children())
        yield from (("agent", agent.pid) for agent in self._pool.agents.values())
