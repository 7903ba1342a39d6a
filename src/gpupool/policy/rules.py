"""The part of a pool's spec that decisions depend on."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpupool.domain.priority import Priority
from gpupool.domain.specs.pool import PoolSpec, Team
from gpupool.policy.demand import Demand, block_demand


@dataclass(frozen=True, slots=True)
class Rules:
    teams: Mapping[str, Team]
    evicts: bool
    min_runtime_ms: int
    hold_after_ms: int
    max_grace_ms: tuple[int, ...]
    """By the newcomer's priority level."""
    places: bool = True
    """If not, a cluster starts all work outside blocks, and the policy only claims room for it."""
    encloses: bool = False
    """A block can be put around running work. Elsewhere it is a job, or a tainted node."""

    @classmethod
    def of(cls, pool: PoolSpec) -> "Rules":
        eviction = pool.eviction
        by_level = [eviction.max_grace.for_newcomer(priority) for priority in (*Priority, Priority.SERVING)]
        evicts = eviction.mode == "enforce"
        waits_ms = eviction.min_runtime_ms, eviction.hold_after_ms
        places, encloses = pool.engine != "slurm", pool.engine == "local"
        return cls(pool.teams, evicts, *waits_ms, tuple(by_level), places, encloses)

    def quota(self, team: str, gpu_type: str) -> int:
        return self.teams[team].quota_of(gpu_type) if team in self.teams else 0

    def limit(self, team: str, gpu_type: str) -> int | None:
        return self.teams[team].limit_of(gpu_type) if team in self.teams else None


def wanted_blocks(pool: PoolSpec) -> list[Demand]:
    return [
        block_demand(name, index, guarantee.block, guarantee.gpu_type)
        for name, guarantee in pool.guarantees.items()
        for index in range(guarantee.gpus // guarantee.block)
    ]
