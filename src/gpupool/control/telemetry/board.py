"""The latest reading of each node. Each is replaced whole, so reading them takes no lock."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpupool.domain.node import Node
from gpupool.domain.units import SECOND_MS
from gpupool.domain.wire.readings import GpuReading, NodeReading
from gpupool.ledger.measures.node_clock import MAX_SEAM_MS
from gpupool.ledger.measures.samples import is_busy
from gpupool.ledger.record.gpu_ids import gpu_id
from gpupool.policy.idleness import Spell

_LATE_MS = 8 * SECOND_MS


class Look(NamedTuple):
    """A reading by the pool's clock, with its GPUs by the pool's indices."""

    start_ms: int
    end_ms: int
    gpus: Mapping[int, GpuReading]
    problem: str | None


class Latest(NamedTuple):
    look: Look
    idle_since_ms: Mapping[int, int]
    fresh_until_ms: int
    has_backlog: bool

    def is_fresh(self, now_ms: int) -> bool:
        return now_ms <= self.fresh_until_ms

    def idle_spell(self, index: int, now_ms: int) -> Spell | None:
        if self.has_backlog or not self.is_fresh(now_ms) or index not in self.idle_since_ms:
            return None
        return Spell(self.idle_since_ms[index], self.look.end_ms)

    def problem_of(self, index: int) -> str | None:
        gpu = self.look.gpus.get(index)
        return gpu.problem if gpu else self.look.problem or "it is not among the GPUs that its node reads"


def gpus_of(node: Node, reading: NodeReading, is_on_cluster: bool) -> dict[int, GpuReading]:
    """Those that are not the pool's are left out."""
    indices = {one: index for index, one in enumerate(node.gpu_ids)}
    if is_on_cluster:
        named = ((gpu_id(node.name, gpu.index), gpu) for gpu in reading.gpus if gpu.index is not None)
    else:
        named = ((gpu.uuid, gpu) for gpu in reading.gpus)
    return {indices[name]: gpu for name, gpu in named if name in indices}


def after(latest: Latest | None, looks: Sequence[Look], has_backlog: bool, next_ms: int) -> Latest:
    """`next_ms` is how soon more are wanted."""
    idle_since_ms, until_ms = (latest.idle_since_ms, latest.look.end_ms) if latest else ({}, 0)
    for look in looks:
        unbroken = idle_since_ms if look.start_ms - until_ms <= MAX_SEAM_MS else {}
        idle = (
            index for index, gpu in look.gpus.items() if is_busy(gpu.utilization, gpu.sm_activity) is False
        )
        idle_since_ms, until_ms = {index: unbroken.get(index, look.start_ms) for index in idle}, look.end_ms
    last = looks[-1]
    lasts_ms = _LATE_MS + 2 * max(next_ms, min(last.end_ms - last.start_ms, 30 * SECOND_MS))
    return Latest(last, idle_since_ms, last.end_ms + lasts_ms, has_backlog)
