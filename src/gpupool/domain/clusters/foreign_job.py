"""Work that people gave to the cluster directly, as with plain sbatch or kubectl."""

from enum import IntEnum
from typing import NamedTuple

from gpupool.domain.node import Placement

FOREIGN_PREFIX = "slurm-"
POD_PREFIX = "pod-"
FOREIGN_PREFIXES = (FOREIGN_PREFIX, POD_PREFIX)


class Resistance(IntEnum):
    """To eviction."""

    NONE = 0
    LAST_RESORT = 1
    """It cannot be requeued, so an eviction ends it."""
    TOTAL = 2
    """It is in a partition that the pool does not manage."""
    SAVE_GUARANTEES = 3
    """Another's pod, which gives way to nothing but a guarantee."""


class ForeignJob(NamedTuple):
    id: str
    name: str
    unix_user: str
    account: str
    qos: str
    submitted_ms: int
    restarts: int
    resistance: Resistance
    nodes: int
    gpus: int
    """On each node, as are CPUs and memory. None is the whole of the GPUs' share."""
    gpu_type: str | None
    millicpus: int | None
    memory_mib: int | None
    started_ms: int | None = None
    placements: tuple[Placement, ...] = ()
    """Empty while it waits."""
    reason: str = ""
    needs_only_room: bool = False
    """Nothing else keeps it waiting, so an eviction would let it start."""
    barred: frozenset[str] = frozenset()
    """Nodes that it cannot use."""
    is_vetted: bool = True
    """The cluster has held it against every limit, which it does only at the head of its queue."""
    project: str = ""
    """What a pod's label names. Its `account` is its namespace."""
    grace_ms: int = 0
    """What a pod has by its own spec. A plain Slurm job gets no notice."""
