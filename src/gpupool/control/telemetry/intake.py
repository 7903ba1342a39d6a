"""Takes readings in: onto the pool's clock, into the store, onto the board."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpupool.control.pool import Pool
from gpupool.control.telemetry import board
from gpupool.control.telemetry.board import Latest, Look
from gpupool.domain.node import Node
from gpupool.domain.units import SECOND_MS
from gpupool.domain.wire.readings import NodeReading
from gpupool.ledger.measures.node_clock import NodeClock, Placed, place
from gpupool.ledger.measures.samples import GpuSample, Sample
from gpupool.store.readings import Delivery

QUICKEST_S = 1.0
SLOWEST_S = 10.0
_DELIVERIES_A_SECOND = 16
_WATCHED_DELIVERIES_A_SECOND = 512
_WATCHED_FOR_MS = 15 * SECOND_MS
_MOST_W = 100_000


class _Taken(NamedTuple):
    """What counts once it is saved."""

    clocks: dict[str, NodeClock]
    latest: dict[str, Latest]
    deliveries: list[Delivery]


class Intake:
    """A `ReadingSink`."""

    def __init__(self, pool: Pool, inspect: Callable[[Node, Sequence[Look]], None]) -> None:
        """`inspect` sees readings before they are saved, so that a crash hides none from it."""
        self.latest: dict[str, Latest] = {}
        self.clocks = pool.store.readings.clocks()
        self._pool = pool
        self._inspect = inspect
        self._watched_until_ms = 0
        self._lock = threading.Lock()

    def note_watcher(self) -> None:
        self._watched_until_ms = self._pool.clock() + _WATCHED_FOR_MS

    def take(self, node: str, readings: Sequence[NodeReading], has_more: bool) -> float:
        return self.take_all([(node, readings, has_more)])

    def take_all(self, parcels: Sequence[tuple[str, Sequence[NodeReading], bool]]) -> float:
        """As `take`, for many nodes in one transaction, and its one wait for the disk."""
        pool = self._pool
        rate = _WATCHED_DELIVERIES_A_SECOND if pool.clock() < self._watched_until_ms else _DELIVERIES_A_SECOND
        next_s = min(max(len(pool.nodes) / rate, QUICKEST_S), SLOWEST_S)
        with self._lock:
            taken = _Taken({}, {}, [])
            for name, readings, has_more in parcels:
                if (node := pool.nodes.get(name)) is not None and node.gpu_ids and not node.virtual:
                    self._add(taken, node, readings, has_more, round(next_s * SECOND_MS))
            if taken.deliveries:
                pool.store.readings.save(taken.deliveries)
            self.latest.update(taken.latest)
            self.clocks.update(taken.clocks)
        return next_s

    def _add(
        self, taken: _Taken, node: Node, readings: Sequence[NodeReading], has_more: bool, next_ms: int
    ) -> None:
        before = taken.clocks.get(node.name) or self.clocks.get(node.name, NodeClock())
        clock, placed = place(before, readings, has_more, self._pool.clock())
        if looks := [self._look(node, one) for one in placed]:
            self._inspect(node, looks)
            samples = [_sample(node, look, one) for look, one in zip(looks, placed, strict=True) if look.gpus]
            if samples:
                taken.deliveries.append(Delivery(node.name, clock, samples))
            latest = taken.latest.get(node.name) or self.latest.get(node.name)
            taken.latest[node.name] = board.after(latest, looks, has_more, next_ms)
        taken.clocks[node.name] = clock

    def _look(self, node: Node, placed: Placed) -> Look:
        gpus = board.gpus_of(node, placed.reading, self._pool.is_on_cluster)
        return Look(placed.start_ms, placed.end_ms, gpus, placed.reading.problem)


def _sample(node: Node, look: Look, placed: Placed) -> Sample:
    kept_ms, length_ms = look.end_ms - look.start_ms, placed.reading.end_ms - placed.reading.start_ms
    gpus = tuple(
        GpuSample(
            node.gpu_ids[index],
            gpu.utilization,
            gpu.sm_activity,
            gpu.memory_used_bytes,
            _energy_mj(gpu.energy_mj, kept_ms, length_ms),
        )
        for index, gpu in look.gpus.items()
    )
    return Sample(look.start_ms, look.end_ms, gpus)


def _energy_mj(energy_mj: int | None, kept_ms: int, length_ms: int) -> int | None:
    """More than any GPU can draw comes of a counter that was reset."""
    if energy_mj is None or energy_mj > _MOST_W * length_ms:
        return None
    return energy_mj * kept_ms // length_ms
