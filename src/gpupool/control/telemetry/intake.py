"""Takes readings in: onto the pool's clock, into the store, onto the board."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

from gpupool.control.group_commit import GroupCommit
from gpupool.control.pool import Pool
from gpupool.control.telemetry import board
from gpupool.control.telemetry.board import Latest, Look
from gpupool.domain.node import Node
from gpupool.domain.readings import NodeReading
from gpupool.domain.units import SECOND_MS
from gpupool.ledger.node_clock import NodeClock, Placed, place
from gpupool.ledger.samples import GpuSample, Sample
from gpupool.store.readings import Delivery

QUICKEST_S = 1.0
SLOWEST_S = 10.0
_DELIVERIES_A_SECOND = 16
_WATCHED_DELIVERIES_A_SECOND = 512
_WATCHED_FOR_MS = 15 * SECOND_MS
_NODES_A_SECOND_OF_GATHERING = 40_000
"""So 2,048 nodes' readings take twenty transactions a second, and not two hundred."""
_MOST_W = 100_000


class Intake:
    """A `ReadingSink`."""

    def __init__(self, pool: Pool, inspect: Callable[[Node, Sequence[Look]], None]) -> None:
        """`inspect` sees readings before they are saved, so that a crash hides none from it."""
        self.latest: dict[str, Latest] = {}
        self.clocks = pool.store.readings.clocks()
        self._pool = pool
        self._inspect = inspect
        self._watched_until_ms = 0
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._saves: GroupCommit[Delivery, None] = GroupCommit(
            lambda batch: pool.store.readings.save(batch),
            lambda: len(pool.nodes) / _NODES_A_SECOND_OF_GATHERING,
        )

    def note_watcher(self) -> None:
        self._watched_until_ms = self._pool.clock() + _WATCHED_FOR_MS

    def take(self, node: str, readings: Sequence[NodeReading], has_more: bool) -> float:
        is_watched = self._pool.clock() < self._watched_until_ms
        rate = _WATCHED_DELIVERIES_A_SECOND if is_watched else _DELIVERIES_A_SECOND
        next_s = min(max(len(self._pool.nodes) / rate, QUICKEST_S), SLOWEST_S)
        known = self._pool.nodes.get(node)
        if known is not None and known.gpu_ids and not known.virtual:
            with self._turns[node]:
                self._take(known, readings, has_more, round(next_s * SECOND_MS))
        return next_s

    def _take(self, node: Node, readings: Sequence[NodeReading], has_more: bool, next_ms: int) -> None:
        before = self.clocks.get(node.name, NodeClock())
        clock, placed = place(before, readings, has_more, self._pool.clock())
        looks = [self._look(node, one) for one in placed]
        if looks:
            self._inspect(node, looks)
            samples = [_sample(node, look, one) for look, one in zip(looks, placed, strict=True) if look.gpus]
            if samples:
                self._saves.join(Delivery(node.name, clock, samples))
            self.latest[node.name] = board.after(self.latest.get(node.name), looks, has_more, next_ms)
        self.clocks[node.name] = clock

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
