"""Judges a node's InfiniBand and RoCE ports. Healthy nodes have unused ones down, so the good are counted."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpupool.health.examination import Check, Symptom, not_run

if TYPE_CHECKING:
    from gpupool.domain.specs.health import Expected

_NAME = "fabric ports"
_USUAL_PORTS = 8


class Port(NamedTuple):
    name: str
    state: str
    physical_state: str
    gbits: float
    times_down: int | None = None
    """The adapter's count, which also has the drops that no look saw."""

    @property
    def is_up(self) -> bool:
        return (self.state.lower(), self.physical_state.lower()) == ("active", "linkup")


def check_ports(ports: Sequence[Port], expected: "Expected") -> Check:
    gbits = expected.port_gbits or max((port.gbits for port in ports if port.is_up), default=0)
    good = sum(port.is_up and port.gbits >= gbits for port in ports)
    down = [port for port in ports if not port.is_up]
    found = f"{good} of {len(ports)} are up{f' at {gbits:g} Gb/s' if gbits else ''}"
    if expected.ports is not None:
        wanted, basis = expected.ports, f"{expected.ports} should be"
    elif len(ports) >= _USUAL_PORTS and (down or good > _USUAL_PORTS // 2):
        wanted, basis = _USUAL_PORTS, f"{_USUAL_PORTS} are usual (health.expect can say otherwise)"
    elif down:
        return not_run(_NAME, f"{found}, and health.expect does not say how many `ports` are right")
    else:
        return Check(_NAME, found)
    if good >= wanted:
        return Check(_NAME, f"{found}, and {basis}")
    slow = sorted((port for port in ports if port.is_up and port.gbits < gbits), key=lambda port: -port.gbits)
    evidence = [f"{found}, and {basis}"]
    evidence += [f"{port.name} is {port.state}, {port.physical_state}" for port in down]
    evidence += [
        f"{port.name} runs at {port.gbits:g} Gb/s" for port in slow[: max(0, wanted - good - len(down))]
    ]
    return Check(_NAME, found, [Symptom("port-down", _NAME, evidence)])
