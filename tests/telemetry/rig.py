"""The real control plane over a simulated engine and clock, with nodes that send readings."""

from dataclasses import replace

from gpupool.domain.wire.readings import GpuProcess, GpuReading, NodeReading
from tests.simulation.world import ADMIN, World, make_nodes

BUSY = {"utilization": 0.8, "sm_activity": 0.5, "memory_used_bytes": 2**33, "power_w": 400.0}
IDLE = {"utilization": 0.0, "sm_activity": 0.0, "memory_used_bytes": 0, "power_w": 100.0}
NO_DATA = {}


def process(pid=4242, **known):
    return GpuProcess(**{"pid": pid, "name": "miner", "unix_user": "eve", "is_traced": True} | known)


class MeasuredWorld(World):
    """`doing[node, index]` is what a GPU reads; `IDLE` unless set."""

    def __init__(self, nodes=1, gpus=2, policy=None):
        self.doing = {}
        super().__init__([replace(node, virtual=False) for node in make_nodes(nodes, gpus)], policy)

    @property
    def telemetry(self):
        return self.plane.telemetry

    def reading(self, node, length_s):
        """Of the seconds up to now."""
        gpus = []
        for index, uuid in enumerate(self.pool.nodes[node].gpu_ids):
            doing = self.doing.get((node, index), IDLE)
            energy_mj = round(doing["power_w"] * length_s * 1000) if "power_w" in doing else None
            gpus.append(GpuReading(uuid=uuid, energy_mj=energy_mj, **{"processes": ()} | doing))
        return NodeReading(
            start_ms=self.now_ms - length_s * 1000, end_ms=self.now_ms, source="nvml", gpus=tuple(gpus)
        )

    def measure(self, seconds, step_s=10, silent=()):
        for _ in range(seconds // step_s):
            self.advance(step_s * 1000)
            for node in self.pool.nodes.keys() - set(silent):
                self.telemetry.sink.take(node, [self.reading(node, step_s)], False)
            self.telemetry.watch()

    def buffer(self, seconds, node="n0", step_s=10):
        """What a node measures while the control plane is away."""
        readings = []
        for _ in range(seconds // step_s):
            self.pass_unwatched(step_s * 1000)
            readings.append(self.reading(node, step_s))
        return readings

    def efficiency(self, name):
        self.advance(2000)
        self.plane.catch_up_books()
        return self.show(name).efficiency

    def gpus(self, caller=ADMIN, **options):
        return self.telemetry.gpus(caller, **options)

    def count(self, table):
        with self.store._transaction() as connection:
            return connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar()
