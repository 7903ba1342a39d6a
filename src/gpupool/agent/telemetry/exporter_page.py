"""The figures on dcgm-exporter's page, by GPU."""

from dataclasses import dataclass, field

from gpupool.readers.dcgm_samples import PREFIX, sample_in

_MIB = 1 << 20
_BLANK = 2**47
"""DCGM says "no reading" with this and larger numbers, or with one just under 2**31."""
_MOST_MIB = 2**30

_FIELDS = (
    *("DEV_GPU_UTIL", "PROF_GR_ENGINE_ACTIVE", "PROF_SM_ACTIVE", "DEV_GPU_TEMP"),
    *("DEV_FB_USED", "DEV_FB_FREE", "DEV_FB_RESERVED", "DEV_FB_TOTAL"),
    *("DEV_POWER_USAGE", "DEV_TOTAL_ENERGY_CONSUMPTION"),
)
_OF_THE_WHOLE_GPU = ("DEV_GPU_TEMP", "DEV_POWER_USAGE", "DEV_TOTAL_ENERGY_CONSUMPTION")
"""Each MIG slice repeats these. Its other figures are its own."""
_WANTED = tuple(PREFIX + name for name in (*_FIELDS, "DEV_SM_CLOCK"))


@dataclass(slots=True)
class ExportedGpu:
    position: int | None
    name: str | None
    has_mig: bool = False
    figures: dict[str, float] = field(default_factory=dict)

    def memory_bytes(self, name: str) -> int | None:
        mib = self.figures.get(name)
        return int(mib * _MIB) if mib is not None and mib < _MOST_MIB else None

    @property
    def memory_total_bytes(self) -> int | None:
        used, free, reserved = map(self.memory_bytes, ("DEV_FB_USED", "DEV_FB_FREE", "DEV_FB_RESERVED"))
        summed = None if used is None or free is None else used + free + (reserved or 0)
        return self.memory_bytes("DEV_FB_TOTAL") or summed


def parse_page(page: str) -> dict[str, ExportedGpu]:
    """By UUID. Raises `ValueError` if a line that matters is not in Prometheus's format."""
    gpus: dict[str, ExportedGpu] = {}
    # Parsing is most of the cost, and most lines are of no use here.
    for sample in (sample_in(line) for line in page.split("\n") if line.startswith(_WANTED)):
        if not sample.uuid:
            continue
        position = int(sample.position[:9]) if sample.position.isdecimal() else None
        gpu = gpus.setdefault(sample.uuid, ExportedGpu(position, sample.model))
        gpu.has_mig |= sample.is_of_slice
        if (
            sample.name in (_OF_THE_WHOLE_GPU if sample.is_of_slice else _FIELDS)
            and 0 <= sample.value < _BLANK
        ):
            # A line is repeated for each pod or job that shares the GPU.
            gpu.figures.setdefault(sample.name, sample.value)
    return gpus
