"""What a node's health monitor last said. It is not saved: the monitor says it again within seconds."""

from dataclasses import dataclass, field

from gpupool.domain.health.repair import Fault


@dataclass(slots=True)
class Watch:
    heard_ms: int
    """Or when listening began."""
    has_spoken: bool = False
    conditions: tuple[Fault, ...] = ()
    """Those that call for a drain and are enforced, the gravest first."""
    blind: tuple[str, ...] = ()
    is_blindness_told: bool = False
    may_tell_blindness_ms: int = 0
    hardware: frozenset[str] = frozenset()
    swaps_ms: tuple[int, ...] = ()
    """When it was lately believed to have other GPUs."""
    may_tell_swaps_ms: int = 0
    waived_seen_ms: int | None = None
    """When a condition that an admin has waived was last reported."""
    is_silent: bool = False
    failed_probes: int = 0
    notices: dict[tuple[str, str], Fault] = field(default_factory=dict)
    """What was announced lately and drains nothing, by rule and part."""
