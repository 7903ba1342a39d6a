"""The node loop as the rest of the control plane sees it."""

from collections.abc import Callable

from gpupool.control import nodes
from gpupool.control.chore import Chore
from gpupool.control.pool import Pool
from gpupool.control.repair import comeback, exams, intake, news, spares, steps, vigil
from gpupool.control.repair.errands import Errands, on_a_thread
from gpupool.control.repair.idle_nodes import Routine
from gpupool.control.repair.judging import expected_of
from gpupool.control.repair.round import Round
from gpupool.domain.errors import NotFound
from gpupool.domain.health.report import HealthReceipt, HealthReport
from gpupool.domain.units import SECOND_MS
from gpupool.engines.protocol import Engine, Observation
from gpupool.providers.protocol import Provider


class Repairs:
    """`take` is for any thread. The loop calls the others inside its transaction, and `act` after it."""

    def __init__(
        self,
        pool: Pool,
        engine: Engine,
        wake: Callable[[], None] = lambda: None,
        find_provider: Callable[[], Provider | None] = lambda: None,
        spawn: Callable[[Callable[[], None]], None] = on_a_thread,
    ) -> None:
        self._pool = pool
        self._engine = engine
        self._wake = wake
        self._find_provider = find_provider
        self._errands = Errands(wake, spawn)
        self._routine = Routine()
        self._began_ms = pool.clock()
        self.vigil = vigil.Vigil(pool, engine.cluster.answers if engine.cluster else None, wake)
        self.chore = Chore("node-vigil", self.vigil.look, vigil.LOOK_EVERY_MS / SECOND_MS, is_costly=False)

    def take(self, node: str, report: HealthReport) -> HealthReceipt:
        pool = self._pool
        with pool.changing():
            if node not in pool.nodes:
                raise NotFound(f"the pool has no GPU node called {node}")
            has_news = intake.take_report(pool, node, report)
            receipt = HealthReceipt(
                next_s=vigil.heartbeat_ms(pool) / SECOND_MS, expected=expected_of(pool, node)
            )
        if has_news:
            self._wake()
        return receipt

    def begin(self, observation: Observation) -> Round:
        self._errands.begin_cycle()
        self._pool.soperators_nodes = observation.soperators_nodes
        this = Round(
            self._pool, observation, self._engine, self._errands, self._find_provider, self._began_ms
        )
        # The pool then manages no node, but it will again, and must not have forgotten their faults.
        if not self._pool.is_winding_down:
            news.take_up(this)
        return this

    def advance(self, this: Round) -> int | None:
        """Returns when the passing of time alone calls for another round."""
        pool = self._pool
        if pool.is_winding_down:
            return None
        touched = {name for name, node in pool.nodes.items() if node.is_spare or node.is_kept}
        touched |= pool.repairs.keys()
        if exams.tester(pool):
            self._routine.choose(pool)
        for name in sorted(pool.repairs.keys() & pool.nodes.keys() & this.seen.keys()):
            steps.advance(this, name)
        comeback.release(this)
        spares.choose(this)
        touched |= {name for name, record in pool.node_records.items() if record.sets_node_apart}
        for name in sorted(touched & pool.nodes.keys() & this.seen.keys()):
            nodes.take_node(pool, this.seen[name])
        return min(this.due, default=None)

    def act(self) -> None:
        self._errands.send()
