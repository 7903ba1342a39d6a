"""The bare policy with a clock, for cases that are about its rules alone."""

from dataclasses import replace

from gpupool.domain.priority import Priority
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import HOUR_MS
from gpupool.policy.decide import decide
from gpupool.policy.demand import Ask, Demand, Phase
from gpupool.policy.plan import Evict
from gpupool.policy.reasons import explain
from gpupool.policy.rules import Rules, wanted_blocks
from gpupool.policy.standing import standing_of
from gpupool.policy.state import PoolState, is_shared


class Bench:
    """Whatever decides returns the names of those that it evicted."""

    def __init__(self, nodes, policy=None):
        spec = PoolSpec.model_validate(policy or {})
        self.nodes = {node.name: node for node in nodes}
        self.state = PoolState(Rules.of(spec))
        self.now_ms = HOUR_MS
        for node in nodes:
            self.state.set_node(node)
        for block in wanted_blocks(spec):
            self.state.enqueue(block)
        self.decide()

    def decide(self):
        self.plan = decide(self.state, self.now_ms)
        return [step.victim_id for step in self.plan.steps if isinstance(step, Evict)]

    def enqueue(self, name, gpus=1, priority="normal", team="team", **ask):
        self.now_ms += 1
        self.state.enqueue(Demand(name, Ask(team, Priority(priority).level, gpus, **ask), self.now_ms))

    def submit(self, name, **ask):
        self.enqueue(name, **ask)
        return self.decide()

    def finish(self, name):
        self.state.remove(name, self.now_ms)
        return self.decide()

    def wait(self, duration_ms):
        self.now_ms += duration_ms
        return self.decide()

    def set_node(self, name, state):
        self.nodes[name] = replace(self.nodes[name], state=state)
        self.state.set_node(self.nodes[name])

    def requeue(self, name):
        demand = self.state.remove(name, self.now_ms)
        self.state.enqueue(demand._replace(ask=demand.ask._replace(has_given_way=True)))

    def run_until_evictions_stop(self):
        """Victims leave one at a time, and hours pass. Returns how many there were."""
        for evictions in range(300):
            if not self.state.stopping and not self.wait(HOUR_MS) and not self.wait(HOUR_MS):
                return evictions
            self.requeue(min(self.state.stopping))
            self.decide()
        raise AssertionError("evictions go on with fixed demand")

    def _work(self):
        holdings = self.state.holdings.items()
        return {
            name: one
            for name, one in holdings
            if one.phase is Phase.RUNNING and not name.startswith("block:")
        }

    def running(self):
        return set(self._work())

    def borrowed(self):
        shared = {name: holding for name, holding in self._work().items() if is_shared(holding)}
        return {name for name, holding in shared.items() if not standing_of(self.state, holding).inside_quota}

    def nodes_of(self, name):
        return [placement.node for placement in self.state.holdings[name].placements]

    def reason(self, name):
        return explain(self.state, name, str)[0]

    def words(self, name):
        return explain(self.state, name, str)[1]
