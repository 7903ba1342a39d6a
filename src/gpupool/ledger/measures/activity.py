"""What the GPUs did while they were held: readings, summed over a stretch of time."""

from typing import NamedTuple


class Activity(NamedTuple):
    """The stretch lies within one span of its subject. Amounts are in GPU-milliseconds, or as named."""

    subject: str
    """That of a run. Or that of a node, for its GPUs that no run held."""
    start_ms: int
    end_ms: int
    measured_ms: int
    """For which it is known whether the GPU was busy."""
    busy_ms: int
    metered_ms: int
    """For which its energy is known."""
    energy_mj: int
