"""What waits for GPUs, and what holds them. Jobs, replicas and a guarantee's blocks all take this form."""

from enum import Enum
from typing import NamedTuple

from gpupool.domain.clusters.foreign_job import Resistance
from gpupool.domain.node import Placement
from gpupool.domain.priority import Priority
from gpupool.domain.units import MINUTE_MS, SECOND_MS

SERVING = Priority.SERVING.level
BLOCK = SERVING + 1
"""A guarantee's blocks are placed like work of a priority that nothing else has."""


class Ask(NamedTuple):
    """All that the policy weighs, except age. Equal asks share a place in the queue and a verdict."""

    team: str
    priority: int
    gpus: int
    """On each node."""
    nodes: int = 1
    gpu_type: str | None = None
    millicpus: int | None = None
    """None, here and for memory, is the GPUs' share of the node."""
    memory_mib: int | None = None
    guarantee: str | None = None
    """The guarantee that work names, or that a block is part of."""
    siblings: str | None = None
    """Shared by an endpoint's replicas, or a guarantee's blocks. They are spread out, and have no end."""
    time_limit_ms: int | None = None
    grace_ms: int = 30 * SECOND_MS
    restart_ms: int = MINUTE_MS
    has_given_way: bool = False
    """It was evicted once, or had its claim taken over."""
    was_set_back: bool = False
    """A run of it was lost or has failed."""
    evicts: bool = True
    """If not, it takes only free room: it never chooses victims, claims GPUs or holds nodes."""
    resistance: Resistance = Resistance.NONE
    barred: frozenset[str] = frozenset()
    """Nodes that it cannot use."""
    is_vetted: bool = True
    """If not, a limit of the cluster's may yet keep it waiting, so it only names whom it would evict."""

    @property
    def total_gpus(self) -> int:
        return self.gpus * self.nodes


class Demand(NamedTuple):
    id: str
    ask: Ask
    submitted_ms: int

    @property
    def rank(self) -> tuple[int, int, str]:
        """Sorts by priority, then age."""
        return -self.ask.priority, self.submitted_ms, self.id


class Phase(Enum):
    CLAIMED = "claimed"
    """Its GPUs are kept for it while others leave them."""
    RUNNING = "running"
    STOPPING = "stopping"
    STUCK = "stuck"
    """Still there long after it was killed, so nobody should count on its GPUs."""


# Looking a member up on its class costs several times as much, and the planner does it millions of times.
CLAIMED, RUNNING, STOPPING = Phase.CLAIMED, Phase.RUNNING, Phase.STOPPING


class Holding(NamedTuple):
    demand: Demand
    gpu_type: str
    placements: tuple[Placement, ...]
    phase: Phase
    since_ms: int
    deadline_ms: int | None = None
    """When a claim expires, or a stopping run is killed."""
    checkpoint_ms: int | None = None
    block: str | None = None
    """The block that it runs in. The state works this out."""

    @property
    def occupies(self) -> bool:
        """Its GPUs are taken now."""
        return self.phase is not CLAIMED

    @property
    def stays(self) -> bool:
        """Its GPUs will still be taken when everything that is stopping has gone."""
        return self.phase is not STOPPING

    @property
    def is_active(self) -> bool:
        return self.phase is RUNNING or self.phase is CLAIMED


def block_demand(guarantee: str, index: int, gpus: int, gpu_type: str | None) -> Demand:
    ask = Ask("", BLOCK, gpus, gpu_type=gpu_type, guarantee=guarantee, siblings=f"guarantee:{guarantee}")
    # In place of an age: the widest blocks go first, which packs best.
    return Demand(f"block:{guarantee}:{index}", ask, submitted_ms=-gpus)
