"""All that a replay of one pool needs, but for its size. Times count from the start of the history."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import HOUR_MS
from gpupool.policy.demand import Ask


class Jobs(NamedTuple):
    """Columns, in order of submission."""

    submit_ms: Sequence[int] = ()
    duration_ms: Sequence[int] = ()
    asks: Sequence[Ask] = ()


NO_JOBS = Jobs()


class Service(NamedTuple):
    """Replicas that follow a load. Each load holds from its time until the next."""

    name: str
    ask: Ask
    times_ms: Sequence[int]
    loads: Sequence[int]
    """Requests in flight. Without a spec, the replicas themselves."""
    spec: EndpointSpec | None = None
    cold_start_ms: int = 0


@dataclass(frozen=True, kw_only=True)
class Scenario:
    length_ms: int
    """Services and faults end with it. Jobs go on until they are done."""
    node_gpus: int
    gpu_type: str
    pool: PoolSpec
    """Its quotas, limits, guarantees and rules of eviction."""
    jobs: Jobs = NO_JOBS
    services: Sequence[Service] = ()
    checkpoint_every_ms: int | None = HOUR_MS
    """None for jobs that never save, and 0 for those that save when they are told to stop."""
    node_mtbf_ms: int | None = None
    launch_ms: int = 0
    """From the policy's decision to the job's first instruction."""
