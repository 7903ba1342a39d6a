"""The part of a reading that is kept, and the rule that tells busy from idle."""

from typing import NamedTuple

BUSY_UTILIZATION = 0.05
BUSY_SM_ACTIVITY = 0.01
"""Utilization reads 100% while any kernel runs, even one that only spins on a single SM."""


class GpuSample(NamedTuple):
    gpu_id: str
    """As the ledger has it."""
    utilization: float | None = None
    sm_activity: float | None = None
    memory_bytes: int | None = None
    energy_mj: int | None = None


class Sample(NamedTuple):
    """By the pool's clock. Those of one node never overlap."""

    start_ms: int
    end_ms: int
    gpus: tuple[GpuSample, ...]


def is_busy(utilization: float | None, sm_activity: float | None) -> bool | None:
    """Each measure that was taken must reach its threshold. None if neither was."""
    if utilization is None and sm_activity is None:
        return None
    return (utilization is None or utilization >= BUSY_UTILIZATION) and (
        sm_activity is None or sm_activity >= BUSY_SM_ACTIVITY
    )
