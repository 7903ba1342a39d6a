"""What a node's health monitor and the control plane say to each other. No message names a node."""

from typing import Annotated, Protocol

from msgspec import Meta, Struct

HEALTH_PATH = "/agent/v1/health"
MOST_SIGHTINGS = 200

_Word = Annotated[str, Meta(max_length=255)]
_Line = Annotated[str, Meta(max_length=400)]
_Amount = Annotated[int, Meta(ge=0, lt=2**62)]


class Sighting(Struct, frozen=True):
    """What a check saw of one rule and one part. The control plane applies the site's rules to it."""

    rule: _Word
    subject: _Word
    evidence: Annotated[tuple[_Line, ...], Meta(max_length=5)] = ()
    age_ms: _Amount = 0
    """How long before the report it was first seen. A node's clock is never trusted."""
    sequence: _Amount = 0
    """Of its last record in the kernel log. With the boot id, it keeps an event from counting twice."""


class HealthReport(Struct, frozen=True, kw_only=True):
    """Sent at once on news, and otherwise as a heartbeat."""

    boot_id: _Word
    uptime_ms: _Amount
    hardware: Annotated[tuple[_Word, ...], Meta(max_length=256)] = ()
    """The UUIDs of the GPUs that the driver last listed. Empty while that is not known."""
    events: Annotated[tuple[Sighting, ...], Meta(max_length=MOST_SIGHTINGS)] = ()
    """From the kernel log. Each is sent until a report with it has been taken."""
    conditions: Annotated[tuple[Sighting, ...], Meta(max_length=MOST_SIGHTINGS)] = ()
    """All that holds now, and has for long enough to be believed."""
    blind: Annotated[tuple[_Line, ...], Meta(max_length=20)] = ()
    """Why essential checks could not be made. The node's health is then unknown."""
    is_shutting_down: bool = False
    """The machine is going down in good order, so what follows is no fault."""


class HealthReceipt(Struct, frozen=True, kw_only=True):
    next_s: Annotated[float, Meta(gt=0)]
    """When the next heartbeat is wanted."""
    expected: dict[str, int] = {}
    """What the node should have, by the keys of `health.expect`."""


class HealthSink(Protocol):
    def take(self, node: str, report: HealthReport) -> HealthReceipt:
        """From any thread. It has been saved when this returns. Raises `PoolError` if it has not."""
