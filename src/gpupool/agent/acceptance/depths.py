"""How long and how hard each depth tests. With every deadline used up, `deep` still ends within 3 h."""

from typing import NamedTuple

from gpupool.domain.health.acceptance import Depth


class Effort(NamedTuple):
    dcgm_level: int
    dcgm_timeout_s: float
    gemm_marks_s: tuple[int, ...]
    """A speed is taken at each, since a GPU slows as it warms. The last ends the stage."""
    memory_marks_s: tuple[int, ...]
    all_reduce_rounds: int


EFFORTS: dict[Depth, Effort] = {
    "quick": Effort(2, 20 * 60, (30,), (10,), 20),
    "standard": Effort(3, 45 * 60, (30, 120), (10,), 50),
    "deep": Effort(4, 140 * 60, (30, 120, 600), (10, 60), 100),
}

DRIVER_TIMEOUT_S = 60.0
START_TIMEOUT_S = 120.0
"""For PyTorch to load, perhaps from a cold network disk, and for CUDA to start."""
ALL_REDUCE_TIMEOUT_S = 480.0
