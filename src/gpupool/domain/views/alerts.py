"""What came of a test alert."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class AlertDelivery:
    channel: str
    delivered: bool
    problem: str | None
    """Never holds the channel's URL."""
