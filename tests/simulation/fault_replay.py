"""Replays the InfiniteHBD trace through the node loop, on a virtual clock, with nobody to help.

Each fault lasts as long as it did in the trace. No reset or reboot cures it, and a replacement comes when it
ends. `python -m tests.simulation.fault_replay FILE` prints the figures.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from tests.simulation import checks
from tests.simulation.fleet import LocalFleet
from tests.simulation.world import make_nodes

NODES, SPARES, GANGS, GANG_NODES, GUARANTEED_GPUS = 400, 16, 11, 32, 64
RULES = {
    "GPU": "gpu-lost",
    "Stress Test Failure": "dcgm-unexplained",
    "Parameter Plane Cable": "port-down",
    "NIC": "port-flapping",
    "Fan": "hardware-slowdown",
    "Power Supply": "power-brake",
    "File System": "disk-failed",
}
OTHERWISE = "driver-hung"


class FaultReplay:
    def __init__(self, trace):
        self.events = json.loads(trace.read_text())
        names = dict.fromkeys(one["node_id"] for one in self.events)
        self.names = {node_id: f"n{number * 173 % NODES}" for number, node_id in enumerate(names)}
        policy = {
            "teams": {"a": {"projects": ["a"], "max_priority": "serving"}},
            "guarantees": {"prod": {"project": "a", "gpus": GUARANTEED_GPUS, "block": 8}},
            "health": {"spares": SPARES},
        }
        world = self.world = LocalFleet(make_nodes(NODES, 8), policy)
        world.has_heartbeats = False
        world.provider.delivery_ms = self._fault_ends_ms
        world.endpoint("chat", project="a", guarantee="prod", gpus=8, replicas={"min": 8, "max": 8})
        for number in range(GANGS):
            world.job(f"train{number}", project="a", nodes=GANG_NODES, gpus=8)
        self.standing = defaultdict(list)
        self.most_out = self.longest_overstay_ms = 0
        self._sound_since_ms = {}

    def play(self):
        world = self.world
        for at, event in enumerate(self.events):
            self._at = at
            self._pass_until(self._moment_ms(event))
            name = self.names[event["node_id"]]
            if event["event_type"] == "fault_start":
                rule = RULES.get(event["fault_type"]["Class"], OTHERWISE)
                self.standing[name].append(world.ail(name, rule, "replace"))
                self._sound_since_ms.pop(name, None)
            else:
                self.standing[name].pop()
                if not self.standing[name]:
                    world.heal(name)
                    self._sound_since_ms[name] = world.now_ms
        self._at = len(self.events)
        self._pass_until(world.now_ms + DAY_MS)
        return self

    def _moment_ms(self, event):
        return self.world.began_ms + round(event["event_time"] * DAY_MS)

    def _fault_ends_ms(self, name):
        open_faults = len(self.standing[name])
        for event in self.events[self._at :] if open_faults else ():
            if self.names[event["node_id"]] == name:
                open_faults += 1 if event["event_type"] == "fault_start" else -1
                if not open_faults:
                    return max(self._moment_ms(event), self.world.now_ms + 5 * MINUTE_MS)
        return self.world.now_ms + 5 * MINUTE_MS

    def _pass_until(self, at_ms):
        world = self.world
        if at_ms <= world.now_ms:
            return
        has_had_time = at_ms - world.now_ms >= 5 * MINUTE_MS
        world.advance(at_ms - world.now_ms)
        self.most_out = max(self.most_out, sum(one.step != "queued" for one in world.pool.repairs.values()))
        for name in world.pool.repairs.keys() & self._sound_since_ms.keys():
            if world.pool.repairs[name].fault:
                overstay_ms = world.now_ms - self._sound_since_ms[name]
                self.longest_overstay_ms = max(self.longest_overstay_ms, overstay_ms)
        checks.check_guarantees(world)
        if has_had_time:
            assert len(checks.guaranteed_gpus(world.pool)) == GUARANTEED_GPUS, "the guarantee is short"

    def figures(self):
        world = self.world
        kinds = Counter(one.kind for one in world.plane.events(0, 10**6))
        hours = world.usage().gpu_hours
        return {
            "remedies": dict(Counter(remedy for remedy, _ in world.provider.deeds)),
            "events": {kind: kinds[kind] for kind in ("recovered", "hold", "needs-person", "requeued")},
            "most nodes out at once": self.most_out,
            "longest out after a fault's end, in hours": self.longest_overstay_ms / HOUR_MS,
            "availability": 1 - hours["down"] / hours["total"],
        }


if __name__ == "__main__":
    print(json.dumps(FaultReplay(Path(sys.argv[1])).play().figures(), indent=2))
