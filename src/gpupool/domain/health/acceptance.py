"""What an acceptance test is to do, and what it found."""

from typing import Literal

from msgspec import Struct

from gpupool.domain.health.report import Sighting

Depth = Literal["quick", "standard", "deep"]
"""For an idle node in service; for a repaired one; for a new one or a repeat offender."""


class ExamPlan(Struct, frozen=True, kw_only=True):
    gpus: int
    depth: Depth
    is_pair: bool = False
    """Only the all-reduce between the job's two nodes."""
    is_virtual: bool = False
    expected: dict[str, int] = {}
    """By the keys of `health.expect`."""
    python: str | None = None
    """An interpreter on the node that has PyTorch."""


class StageResult(Struct, frozen=True):
    name: str
    result: Literal["passed", "failed", "not-run"]
    detail: str
    sightings: tuple[Sighting, ...] = ()


class ExamResult(Struct, frozen=True, kw_only=True):
    stages: tuple[StageResult, ...]
    is_conclusive: bool = True
    """False if not even the inventory could be taken. Virtual GPUs have none to take."""
    speeds: dict[str, dict[str, float]] = {}
    """By what was measured, and then by GPU. More is better."""
