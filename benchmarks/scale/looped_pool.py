"""The real pool, store and loop in this process, over the stand-in engine and on a clock that is set."""

import random
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from benchmarks.no_gateway import NoGateway
from benchmarks.policy.busy_pool import make_nodes
from benchmarks.scale.engine import StandInEngine
from benchmarks.scale.site import OWNER, SHELL_ENV
from gpupool.control.loop import ControlLoop
from gpupool.control.pool import Pool
from gpupool.control.work import admission, workloads
from gpupool.domain.role import Caller, Role
from gpupool.domain.specs.parsing import parse_spec
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.workload import Workload
from gpupool.store.store import Store


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


class LoopedPool:
    def __init__(self, database: Path, nodes: int, now_ms: int) -> None:
        self.now_ms = now_ms
        self.chance = random.Random()
        self.pool = Pool(Store(database), lambda: self.now_ms, self._random_hex, OWNER)
        self.chance.seed(f"{nodes} {len(self.pool.workloads)}")
        self.engine = StandInEngine(make_nodes(nodes), lambda: self.now_ms)
        self.engine.adopt(self.pool.runs.values())
        self.loop = ControlLoop(self.pool, self.engine, NoGateway())

    def close(self) -> None:
        self.pool.store.close()

    def submit(self, documents: Iterable[Mapping[str, object]]) -> list[Workload]:
        pool, admitted = self.pool, []
        with pool.changing():
            for spec in map(parse_spec, documents):
                assert not isinstance(spec, PoolSpec)
                caller = Caller(f"user{self.chance.randrange(200)}", Role.ADMIN)
                admitted.append(workloads.submit(pool, admission.admit(pool, caller, spec, SHELL_ENV, OWNER)))
        return admitted

    def settle(self) -> None:
        """Victims leave at once, until a cycle finds nothing to do."""
        state = None
        while state is None or self.engine.stopping or not state.is_settled:
            for run_id in list(self.engine.stopping):
                self.engine.finish(run_id)
            self.now_ms += 1
            self.loop.cycle()
            state = self.pool.state

    def _random_hex(self, size: int) -> str:
        """From the seed, so that every run plays the same story."""
        return self.chance.randbytes(size).hex()
