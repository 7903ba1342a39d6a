"""Judges the times at which fabric ports lost their carrier, and found it again."""

from collections import deque
from dataclasses import dataclass, field

from gpupool.domain.units import count_of
from gpupool.health.examination import Symptom

_DOWN_S = 4 * 60
_LONG_DROP_S, _DROPS, _WITHIN_S = 25, 3, 12 * 3600


@dataclass
class _Port:
    line: int | None
    losses: int = 0
    longest_s: float = 0
    down_since_s: float | None = None
    long_drops_s: deque[float] = field(default_factory=lambda: deque(maxlen=_DROPS))
    has_flapped: bool = False


class Carriers:
    def __init__(self) -> None:
        self._ports: dict[tuple[str | None, str], _Port] = {}

    def __len__(self) -> int:
        return len(self._ports)

    def lost(self, node: str | None, name: str, at_s: float, line: int | None) -> None:
        port = self._ports.setdefault((node, name), _Port(line))
        port.losses += 1
        if port.down_since_s is None:
            port.down_since_s = at_s

    def gained(self, node: str | None, name: str, at_s: float) -> None:
        port = self._ports.get((node, name))
        if port is None or port.down_since_s is None:
            return
        down_s, port.down_since_s = at_s - port.down_since_s, None
        port.longest_s = max(port.longest_s, down_s)
        if down_s >= _LONG_DROP_S:
            port.long_drops_s.append(at_s)
            port.has_flapped |= len(port.long_drops_s) == _DROPS and at_s - port.long_drops_s[0] <= _WITHIN_S

    def symptoms(self, end_s: float) -> list[Symptom]:
        symptoms = []
        for (node, name), port in self._ports.items():
            rule, evidence = _judged(port, 0 if port.down_since_s is None else end_s - port.down_since_s)
            symptoms.append(Symptom(rule, name, [evidence], node, port.line, port.losses))
        return symptoms


def _judged(port: _Port, still_down_s: float) -> tuple[str, str]:
    if still_down_s >= _DOWN_S:
        return "port-down", f"it had been down for {still_down_s:.0f} s when the log ends"
    if port.has_flapped:
        return "port-flapping", f"{_DROPS} drops of {_LONG_DROP_S} s or more within {_WITHIN_S // 3600} h"
    lost = f"it lost its carrier {count_of(port.losses, 'time')}"
    if port.down_since_s is not None:
        return "port-dropped", f"{lost}, and had none when the log ends"
    return "port-dropped", f"{lost}, for at most {port.longest_s:.0f} s"
