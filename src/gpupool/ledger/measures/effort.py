"""Sums of samples, and the stretches of time that they are kept for."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import tzinfo
from typing import NamedTuple

from gpupool.ledger.measures.samples import GpuSample, is_busy
from gpupool.ledger.periods import days


@dataclass(slots=True)
class Effort:
    """Times are in GPU-milliseconds. The first four amounts are those of an `Activity`."""

    end_ms: int = 0
    measured_ms: int = 0
    busy_ms: int = 0
    metered_ms: int = 0
    energy_mj: int = 0
    utilization_known_ms: int = 0
    utilized_ms: int = 0
    """Weighted by utilization."""
    sm_known_ms: int = 0
    sm_active_ms: int = 0
    peak_memory_bytes: int | None = None
    """Of any one GPU."""

    def count(self, gpu: GpuSample, start_ms: int, end_ms: int, energy_mj: int | None) -> None:
        length_ms = end_ms - start_ms
        self._reach(end_ms, gpu.memory_bytes)
        if (was_busy := is_busy(gpu.utilization, gpu.sm_activity)) is not None:
            self.measured_ms += length_ms
            self.busy_ms += length_ms * was_busy
        if energy_mj is not None:
            self.metered_ms += length_ms
            self.energy_mj += energy_mj
        if gpu.utilization is not None:
            self.utilization_known_ms += length_ms
            self.utilized_ms += round(length_ms * gpu.utilization)
        if gpu.sm_activity is not None:
            self.sm_known_ms += length_ms
            self.sm_active_ms += round(length_ms * gpu.sm_activity)

    def add(self, other: "Effort") -> None:
        self._reach(other.end_ms, other.peak_memory_bytes)
        for name in SUMS:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def _reach(self, end_ms: int, memory_bytes: int | None) -> None:
        self.end_ms = max(self.end_ms, end_ms)
        if memory_bytes is not None:
            self.peak_memory_bytes = max(self.peak_memory_bytes or 0, memory_bytes)


PEAKS = ("end_ms", "peak_memory_bytes")
SUMS = tuple(field.name for field in fields(Effort) if field.name not in PEAKS)


class Stretch(NamedTuple):
    """It ends where its effort does, within the span that it begins in."""

    subject: str
    start_ms: int
    span_ms: int
    """When that span began."""


def merge_to_days(efforts: Iterable[tuple[Stretch, Effort]], zone: tzinfo) -> dict[Stretch, Effort]:
    merged: dict[Stretch, Effort] = {}
    for stretch, effort in efforts:
        start_ms = max(stretch.span_ms, day_start_ms(stretch.start_ms, zone))
        merged.setdefault(stretch._replace(start_ms=start_ms), Effort()).add(effort)
    return merged


def day_start_ms(at_ms: int, zone: tzinfo) -> int:
    return next(days(at_ms, at_ms + 1, zone)).start_ms
