"""The real control plane on a simulated clock, with made-up gateways."""

from collections import Counter

from gpupool.domain.credentials import Key
from gpupool.domain.wire.traffic import Tally, TallyBatch, Timings, step_of
from tests.simulation.cluster_world import ClusterWorld
from tests.simulation.world import World

YEAR = {"gpus": 4, "start": "2026-01-01", "end": "2027-01-01", "price_per_gpu_hour": 2}


def timings(*durations_ms):
    return Timings(dict(Counter(map(step_of, durations_ms))), sum(durations_ms))


class _Served:
    serial = 0

    @property
    def traffic(self):
        return self.plane.traffic

    def key(self, key_id="k-1", endpoint="chat", name=None, project="default"):
        with self.pool.changing():
            self.pool.save_key(Key(key_id, key_id, project, endpoint, "ana", self.now_ms, name=name))

    def tally(self, requests=1, key_id="k-1", endpoint="chat", project="default", at_ms=None, **counts):
        at_ms = self.now_ms - 1 if at_ms is None else at_ms
        return Tally(key_id, project, endpoint, at_ms, at_ms, requests, **counts)

    def send(self, *tallies):
        self.serial += 1
        self.traffic.take_tallies(TallyBatch("spool", self.serial, tallies))


class ServedWorld(_Served, World):
    pass


class ServedCluster(_Served, ClusterWorld):
    pass
