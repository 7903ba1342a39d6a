"""Judges error counters by how they rise. An old total says nothing, and a drop is a restart."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gpupool.domain.units import count_of
from gpupool.health.examination import Symptom
from gpupool.health.gpu_state import GpuState

_GPU_WINDOW_S = 5 * 60
_DROPS, _DROPS_WINDOW_S = 3, 12 * 3600
_CALM_S = 3600
"""A port that has not dropped for this long is trusted again, until its next drop."""


class _Limit(NamedTuple):
    rule: str
    noun: str
    allowed: int
    looks: int = 3
    """It must have risen at this many, so that one burst is not enough."""


_GPU_LIMITS = {
    "uncorrected_errors": _Limit("memory-errors", "uncorrectable error", 0, looks=1),
    "corrected_errors": _Limit("memory-errors-rising", "corrected error", 10 * _GPU_WINDOW_S),
    "pcie_replays": _Limit("pcie-replays", "replay", 31 * _GPU_WINDOW_S // 60),
    "nvlink_crc_errors": _Limit("nvlink-errors", "CRC error", 100 * _GPU_WINDOW_S),
    "nvlink_retries": _Limit("nvlink-errors", "replay or recovery event", 0),
}


class _Counter:
    def __init__(self, total: int) -> None:
        self._total = total
        self.rises: deque[tuple[float, int]] = deque()

    def note(self, total: int, now_s: float, window_s: float) -> None:
        if total > self._total:
            self.rises.append((now_s, total - self._total))
        self._total = total
        while self.rises and self.rises[0][0] <= now_s - window_s:
            self.rises.popleft()


class Rises:
    def __init__(self) -> None:
        self._counters: dict[tuple[str, str], _Counter] = {}

    def of_gpus(self, gpus: Iterable[GpuState], now_s: float) -> list[Symptom]:
        symptoms = []
        for gpu in gpus:
            for name, limit in _GPU_LIMITS.items():
                if (total := getattr(gpu, name)) is None:
                    continue
                rises = self._note((gpu.subject, name), total, now_s, _GPU_WINDOW_S)
                if len(rises) >= limit.looks and (rise := sum(by for _, by in rises)) > limit.allowed:
                    evidence = f"{count_of(rise, limit.noun)} in the last {_GPU_WINDOW_S // 60} minutes"
                    symptoms.append(Symptom(limit.rule, gpu.subject, [evidence]))
        return symptoms

    def of_ports(self, times_down: Mapping[str, int], now_s: float) -> list[Symptom]:
        """Drops between two looks count as one, as when a switch restarts."""
        symptoms = []
        for name, total in times_down.items():
            drops = self._note((name, "times_down"), total, now_s, _DROPS_WINDOW_S)
            if drops and now_s - drops[-1][0] < _CALM_S:
                rule = "port-flapping" if len(drops) >= _DROPS else "port-dropped"
                evidence = f"it went down {count_of(len(drops), 'time')} within {_DROPS_WINDOW_S // 3600} h"
                symptoms.append(Symptom(rule, name, [evidence]))
        return symptoms

    def _note(
        self, key: tuple[str, str], total: int, now_s: float, window_s: float
    ) -> deque[tuple[float, int]]:
        counter = self._counters.setdefault(key, _Counter(total))
        counter.note(total, now_s, window_s)
        return counter.rises
