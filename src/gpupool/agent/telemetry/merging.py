"""Makes fewer, longer readings of those that waited, without blurring who was busy when."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from gpupool.domain.wire.readings import GpuProcess, GpuReading, NodeReading
from gpupool.ledger.measures.samples import is_busy

LONGEST_MS = 10_500
"""Ten samples, also when they came a little late."""


def merged(readings: Iterable[NodeReading]) -> list[NodeReading]:
    groups: list[list[NodeReading]] = []
    last_kind = None
    for reading in readings:
        kind = reading.source, reading.problem, [_kind_of(gpu) for gpu in reading.gpus]
        if kind == last_kind and _follows(groups[-1], reading):
            groups[-1].append(reading)
        else:
            groups.append([reading])
        last_kind = kind
    return [group[0] if len(group) == 1 else _joined(group) for group in groups]


def _follows(group: Sequence[NodeReading], reading: NodeReading) -> bool:
    return reading.start_ms == group[-1].end_ms and reading.end_ms - group[0].start_ms <= LONGEST_MS


def _kind_of(gpu: GpuReading) -> object:
    figures = (gpu.utilization, gpu.sm_activity, gpu.memory_used_bytes, gpu.power_w, gpu.energy_mj)
    return (
        *(gpu.uuid, gpu.index, gpu.problem, gpu.temperature_c is None),
        [figure is None for figure in figures],
        # Each measure by itself, or the means of two idle seconds could read as busy.
        (is_busy(gpu.utilization, None), is_busy(None, gpu.sm_activity)),
        None if gpu.processes is None else {replace(one, memory_bytes=None) for one in gpu.processes},
    )


def _joined(group: Sequence[NodeReading]) -> NodeReading:
    lengths_ms = [reading.end_ms - reading.start_ms for reading in group]
    by_gpu = zip(*(reading.gpus for reading in group), strict=True)
    gpus = tuple(_joined_gpu(samples, lengths_ms) for samples in by_gpu)
    return replace(group[-1], start_ms=group[0].start_ms, gpus=gpus)


def _joined_gpu(samples: Sequence[GpuReading], lengths_ms: Sequence[int]) -> GpuReading:
    def mean(field: str) -> float | None:
        values: list[float] = [getattr(sample, field) for sample in samples]
        if values[0] is None:
            return None
        total = sum(value * length for value, length in zip(values, lengths_ms, strict=True))
        # Rounding must not carry a steady value past a threshold.
        return min(max(total / max(sum(lengths_ms), 1), min(values)), max(values))

    last = samples[-1]
    return replace(
        last,
        **{field: mean(field) for field in ("utilization", "sm_activity", "power_w", "temperature_c")},
        memory_used_bytes=max(samples, key=lambda sample: sample.memory_used_bytes or 0).memory_used_bytes,
        energy_mj=None if last.energy_mj is None else sum(sample.energy_mj or 0 for sample in samples),
        processes=None if last.processes is None else _at_their_peaks(samples),
    )


def _at_their_peaks(samples: Sequence[GpuReading]) -> tuple[GpuProcess, ...]:
    seen = (process for sample in samples for process in sample.processes or ())
    peaks: dict[int, GpuProcess] = {}
    for process in sorted(seen, key=lambda process: -(process.memory_bytes or 0)):
        peaks.setdefault(process.pid, process)
    return tuple(peaks.values())
