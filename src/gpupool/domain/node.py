"""Machines, their GPUs, and the part of one that work is given."""

from dataclasses import dataclass
from enum import StrEnum

from gpupool.domain.health.outage import Stage


class NodeState(StrEnum):
    READY = "ready"
    DRAINING = "draining"
    TESTING = "testing"
    DOWN = "down"
    REPLACING = "replacing"
    SPARE = "spare"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    gpu_type: str
    gpu_ids: tuple[str, ...]
    """UUIDs, in the order that a placement's indices refer to."""
    millicpus: int
    memory_mib: int
    state: NodeState = NodeState.READY
    reason: str = ""
    switch: str = ""
    """Nodes with the same switch are close together on the network."""
    virtual: bool = False
    is_managed: bool = True
    """False where the pool only watches: its hours are counted, and the policy puts nothing on it."""
    is_spare: bool = False
    """One of the pool's own spares, which take work of low priority. A site's reservation takes none."""
    is_kept: bool = False
    """For a moment, for a job that a fault has thrown out. Only serving and guarantees may also enter."""
    stage: Stage | None = None
    cause: str | None = None
    """With `stage`, set while the pool has it out of service."""


@dataclass(frozen=True, slots=True)
class Placement:
    node: str
    gpus: tuple[int, ...]
    """Indices into the node's `gpu_ids`."""
    millicpus: int
    memory_mib: int
