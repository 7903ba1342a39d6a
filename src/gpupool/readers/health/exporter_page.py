"""A saved page of dcgm-exporter."""

from gpupool.domain.units import MAX_GPUS_PER_NODE
from gpupool.health.examination import Check, not_run
from gpupool.health.gpu_state import GpuState
from gpupool.health.gpus import check_gpus
from gpupool.health.profiles import Profiles
from gpupool.readers.dcgm_samples import PREFIX, sample_in
from gpupool.readers.health.smi_text import too_many_gpus
from gpupool.readers.origin import Origin

_PREFIX = f"{PREFIX}DEV_"
_BLANK = 2**31 - 16
"""DCGM says "no reading" with this and larger numbers. No figure that is judged gets so large."""
_JUDGED = (
    *("XID_ERRORS", "ROW_REMAP_FAILURE", "ROW_REMAP_PENDING", "RETIRED_PENDING", "ECC_DBE_VOL_TOTAL"),
    *("CLOCKS_EVENT_REASONS", "CLOCK_THROTTLE_REASONS", "PCIE_LINK_WIDTH", "GET_GPU_RECOVERY_ACTION"),
)
_ONLY_IF_BLANK = ("GPU_TEMP", "MEMORY_TEMP")


class ExporterPage:
    def __init__(self, origin: Origin, profiles: Profiles) -> None:
        self._origin, self._profiles = origin, profiles
        self._figures: dict[str, dict[str, int]] = {}
        self._models: dict[str, str] = {}
        self._blank: dict[str, None] = {}

    def read(self, line: str, number: int) -> None:
        if not line.lstrip().startswith(_PREFIX) or "{" not in line:
            return
        try:
            sample = sample_in(line.strip())
        except ValueError:
            raise self._origin.refusal(number, "this line is not in Prometheus's format") from None
        name, subject = sample.name.removeprefix("DEV_"), (sample.uuid or f"GPU {sample.position}")[:100]
        figures = self._figures.setdefault(subject, {})
        if len(self._figures) > MAX_GPUS_PER_NODE:
            raise self._origin.refusal(number, too_many_gpus())
        self._models[subject] = (sample.model or "")[:100]
        if name in (*_JUDGED, *_ONLY_IF_BLANK) and not 0 <= sample.value < _BLANK:
            self._blank[name] = None
        elif name in _JUDGED:
            figures[name] = max(figures.get(name, 0), int(sample.value))

    def checks(self) -> list[Check]:
        if not self._figures:
            return []
        gpus = [self._state(subject, figures) for subject, figures in self._figures.items()]
        checks = check_gpus(gpus, None, self._profiles)
        checks += [
            not_run(_PREFIX + name, "the exporter has no reading: it is unknown") for name in self._blank
        ]
        return checks or [not_run("dcgm-exporter", "the page has no figure that tells of health")]

    def _state(self, subject: str, figures: dict[str, int]) -> GpuState:
        def is_any(*names: str) -> bool | None:
            return any(map(figures.get, names)) if figures.keys() & names else None

        return GpuState(
            subject=subject,
            model=self._models[subject] or None,
            recovery_action=figures.get("GET_GPU_RECOVERY_ACTION"),
            last_xid=figures.get("XID_ERRORS"),
            is_repair_pending=is_any("ROW_REMAP_PENDING", "RETIRED_PENDING"),
            has_repair_failed=is_any("ROW_REMAP_FAILURE"),
            uncorrected_errors=figures.get("ECC_DBE_VOL_TOTAL"),
            clock_events=figures.get("CLOCKS_EVENT_REASONS", figures.get("CLOCK_THROTTLE_REASONS")),
            pcie_lanes=figures.get("PCIE_LINK_WIDTH"),
        )
