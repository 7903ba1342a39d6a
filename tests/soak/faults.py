"""Who is killed, when, and for how long. The seed decides all three, and the machine what they hit.

A kill resets a process's memory. So the gateway is spared at first, the control plane at the end, and one
node's agent throughout, while all around them goes on dying.
"""

import os
import re
import signal
import time
from collections import Counter
from contextlib import suppress
from functools import partial

from gpupool.gateway.process import running_gateway
from gpupool.home import Home

_VICTIMS = (
    "control plane",
    "control plane",
    "hung control plane",
    "gateway",
    "agent",
    "slurmctld",
    "database",
)
_GATEWAY_SPARED_UNTIL = 0.4
_PLANE_SPARED_FROM = 0.6
_ADMIN_LOOKS_EVERY_S = 20


class Faults:
    def __init__(self, pool, server, planes, dice, length_s):
        self._pool, self._server, self._planes = pool, server, planes
        self._length_s, self._began_s = length_s, time.monotonic()
        self._plan = list(_plan(dice, length_s, sorted(pool.agents)[1:]))
        self._revivals = {}
        self._tidied_s, self._drained, self.resumed = 0, set(), 0
        self.counts, self.gateway_kills_s = Counter(), []

    def go_on(self):
        """False once the time is over, and all is running again."""
        at_s = time.monotonic() - self._began_s
        # A standby may win the lock from a restarted server, which would be one more kill.
        self._planes.wants_standby = at_s < _PLANE_SPARED_FROM * self._length_s
        for name, (due_s, revive) in list(self._revivals.items()):
            if at_s >= due_s:
                revive()
                del self._revivals[name]
        self.tidy_up()
        if self._plan and at_s >= self._plan[0][0] and not self._planes.is_timing:
            _, victim, node, away_s = self._plan.pop(0)
            if self._strike(victim, node, at_s + away_s):
                print(f"{time.strftime('%X')} {at_s:4.0f} s  {victim}", flush=True)
                self.counts[victim] += 1
        return at_s < self._length_s or self._revivals

    def tidy_up(self):
        """As an admin would. Slurm drains a node where it starts a job that it forgot was running there."""
        if "slurmctld" not in self._revivals and time.monotonic() - self._tidied_s > _ADMIN_LOOKS_EVERY_S:
            self._tidied_s, lab = time.monotonic(), self._pool.lab
            lines = lab.run(["sinfo", "-hN", "-o", "%N %T %E"]).stdout.splitlines()
            drained = {line.split()[0] for line in lines if re.search(" drain.* Duplicate jobid$", line)}
            for node in drained & self._drained:
                lab.run(["scontrol", "update", f"NodeName={node}", "State=RESUME"], check=False)
                self.resumed += 1
            self._drained = drained - self._drained

    def _strike(self, victim, node, due_s):
        pool = self._pool
        if victim.endswith("control plane"):
            how = signal.SIGSTOP if victim.startswith("hung") else signal.SIGKILL
            return self._planes.strike(how, not {"slurmctld", "database"} & set(self._revivals))
        if victim == "gateway":
            if gateway := running_gateway(Home(pool.home).gateway):
                self.gateway_kills_s.append(time.monotonic())
                with suppress(ProcessLookupError):
                    os.killpg(gateway.pid, signal.SIGKILL)
            return gateway
        kill, revive = {
            "agent": (partial(pool.stop_agent, node), partial(pool.start_agent, node)),
            "slurmctld": (partial(pool.lab.stop, victim, signal.SIGKILL), partial(pool.lab.start, victim)),
            "database": (partial(self._server.stop, signal.SIGKILL), self._server.start),
        }[victim]
        self._revivals[node if victim == "agent" else victim] = due_s, revive
        kill()
        return True


def _plan(dice, length_s, nodes):
    """From a shuffled deck, so that a short run leaves nobody out."""
    at_s, deck = 0, []
    while (at_s := at_s + dice.uniform(3, 14)) < length_s:
        deck = deck or dice.sample(_VICTIMS, len(_VICTIMS))
        victim, share = deck.pop(), at_s / length_s
        is_spared = (victim == "gateway" and share < _GATEWAY_SPARED_UNTIL) or (
            victim.endswith("control plane") and share > _PLANE_SPARED_FROM
        )
        if not is_spared:
            yield at_s, victim, dice.choice(nodes), dice.uniform(0, 8)
