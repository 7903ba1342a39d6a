"""The indexed state that events update and decisions read."""

from collections import Counter, defaultdict
from typing import NamedTuple

from gpupool.domain.node import Node, NodeState, Placement
from gpupool.policy.demand import BLOCK, Ask, Demand, Holding, Phase
from gpupool.policy.node_index import NodeIndex
from gpupool.policy.plan import Verdict
from gpupool.policy.queue import Queue
from gpupool.policy.quota import Account
from gpupool.policy.recent_use import RecentUse
from gpupool.policy.rules import Rules
from gpupool.policy.space import Space, mask_of


class Hold(NamedTuple):
    """Nodes kept for a job that has been passed for too long."""

    demand: Demand
    nodes: frozenset[str]
    ready_ms: int | None
    """When the job can start at the latest, if time limits say."""
    chosen_ms: int


class PoolState:
    """Each demand is either in `queue` or in `holdings`. Everything else is an index over those."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.queue = Queue()
        self.holdings: dict[str, Holding] = {}
        self.nodes: dict[str, Space] = {}
        self.indexes: dict[str, NodeIndex] = {}
        self.blocks: defaultdict[str, dict[str, Space]] = defaultdict(dict)
        """By guarantee, then by the block's id."""
        self.accounts: dict[tuple[str, str], Account] = {}
        self.recent_use: defaultdict[str, RecentUse] = defaultdict(RecentUse)
        self.evictable: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
        """Shared work that runs or has a claim, by priority and each GPU type that it is on."""
        self.claims: set[str] = set()
        self.stopping: set[str] = set()
        self.sibling_nodes: dict[str, Counter[str]] = {}
        self.holds: dict[str, Hold] = {}
        """At most one for each GPU type."""
        self.verdicts: dict[Ask, Verdict] = {}
        self.is_settled = False
        """The last decision did nothing, and since then work has at most joined the back of a line."""
        self.next_ms: int | None = None
        """When time alone unsettles it."""

    def set_rules(self, rules: Rules) -> None:
        self.rules = rules
        self.is_settled = False
        self.accounts = {}
        self.holds.clear()
        for holding in self.holdings.values():
            if is_shared(holding):
                self.account(holding.demand.ask.team, holding.gpu_type).enter(holding)

    def set_node(self, node: Node) -> None:
        """Adds a node, or opens or closes it. To change its GPUs, remove it first."""
        space = self.nodes.get(node.name)
        if space is None:
            whole = Placement(node.name, tuple(range(len(node.gpu_ids))), node.millicpus, node.memory_mib)
            space = self.nodes[node.name] = Space(whole, node.gpu_type, node.switch)
            if node.gpu_type not in self.indexes:
                self.indexes = dict(sorted({**self.indexes, node.gpu_type: NodeIndex()}.items()))
        space.is_open, space.is_managed = node.state is NodeState.READY and node.is_managed, node.is_managed
        self._refile(space)
        self.holds.pop(node.gpu_type, None)

    def remove_node(self, name: str) -> None:
        space = self.nodes.pop(name)
        self.is_settled = False
        if space.tenants:
            raise RuntimeError(f"{name} was removed while {sorted(space.tenants)} held it")
        self.indexes[space.gpu_type].drop(name)
        self.holds.pop(space.gpu_type, None)
        if all(other.gpu_type != space.gpu_type for other in self.nodes.values()):
            del self.indexes[space.gpu_type]

    def account(self, team: str, gpu_type: str) -> Account:
        account = self.accounts.get((team, gpu_type))
        if account is None:
            account = Account(self.rules.quota(team, gpu_type), self.rules.limit(team, gpu_type))
            self.accounts[team, gpu_type] = account
        return account

    def types_for(self, ask: Ask) -> list[str]:
        if ask.gpu_type is None:
            return list(self.indexes)
        return [ask.gpu_type] if ask.gpu_type in self.indexes else []

    def knows(self, demand_id: str) -> bool:
        return demand_id in self.holdings or demand_id in self.queue.demands

    def enqueue(self, demand: Demand) -> None:
        self.queue.add(demand)
        if demand.ask in self.verdicts and self.queue.head(demand.ask) is demand:
            self.is_settled = False

    def remove(self, demand_id: str, at_ms: int) -> Demand:
        """Forgets a demand, whether it waits or holds. Work in a removed block goes on as shared work."""
        self.is_settled = False
        if demand_id not in self.holdings:
            if self.holds:
                self.holds = {name: hold for name, hold in self.holds.items() if hold.demand.id != demand_id}
            return self.queue.remove(demand_id)
        holding = self.holdings[demand_id]
        lodgers = []
        if _is_placed_block(holding):
            blocks = self.blocks[holding.demand.ask.guarantee or ""]
            lodgers = [self.holdings[tenant] for tenant in blocks[demand_id].tenants]
            for lodger in lodgers:
                self._unindex(lodger)
            del blocks[demand_id]
            self.holds.pop(holding.gpu_type, None)
        self._unindex(holding)
        self._count_use(holding, -1, at_ms)
        for lodger in lodgers:
            self.hold(lodger._replace(block=None))
        return holding.demand

    def hold(self, holding: Holding) -> Holding:
        """Records a claim or a run of a demand that is not in the state. Blocks go in before their work."""
        ask = holding.demand.ask
        if _is_placed_block(holding):
            self.blocks[ask.guarantee or ""][holding.demand.id] = Space(
                holding.placements[0], holding.gpu_type
            )
            self.holds.pop(holding.gpu_type, None)
        elif ask.guarantee is not None and holding.occupies:
            holding = holding._replace(block=self._block_under(ask.guarantee, holding.placements[0]))
        self._index(holding)
        self._count_use(holding, 1, holding.since_ms)
        return holding

    def begin_stop(self, demand_id: str, deadline_ms: int) -> None:
        holding = self.holdings[demand_id]
        if holding.phase is Phase.RUNNING or holding.phase is Phase.STOPPING:
            self._reindex(holding, holding._replace(phase=Phase.STOPPING, deadline_ms=deadline_ms))

    def mark_stuck(self, demand_id: str) -> None:
        """Claims on its nodes must have been removed."""
        holding = self.holdings[demand_id]
        self._reindex(holding, holding._replace(phase=Phase.STUCK))

    def note_checkpoint(self, demand_id: str, at_ms: int) -> None:
        self.holdings[demand_id] = self.holdings[demand_id]._replace(checkpoint_ms=at_ms)

    def note_past_use(self, team: str, gpus: int, start_ms: int, end_ms: int) -> None:
        self.recent_use[team].change(gpus, start_ms)
        self.recent_use[team].change(-gpus, end_ms)

    def _block_under(self, guarantee: str, placement: Placement) -> str | None:
        mask = mask_of(placement.gpus)
        for block_id, block in self.blocks[guarantee].items():
            if block.node == placement.node and mask & mask_of(block.whole.gpus):
                return block_id
        return None

    def _count_use(self, holding: Holding, sign: int, at_ms: int) -> None:
        if holding.occupies and is_shared(holding):
            ask = holding.demand.ask
            self.recent_use[ask.team].change(sign * ask.total_gpus, at_ms)

    def _space_of(self, holding: Holding, placement: Placement) -> Space:
        if holding.block is None:
            return self.nodes[placement.node]
        return self.blocks[holding.demand.ask.guarantee or ""][holding.block]

    def _reindex(self, before: Holding, after: Holding) -> None:
        self._unindex(before)
        self._index(after)

    def _index(self, holding: Holding) -> None:
        demand_id, ask = holding.demand.id, holding.demand.ask
        self.holdings[demand_id] = holding
        for placement in holding.placements:
            self._space_of(holding, placement).enter(holding, placement)
            self._refile(self.nodes[placement.node])
        if holding.phase is Phase.CLAIMED:
            self.claims.add(demand_id)
        elif holding.phase is Phase.STOPPING:
            self.stopping.add(demand_id)
        if is_shared(holding):
            self.account(ask.team, holding.gpu_type).enter(holding)
            for placement in holding.placements if holding.is_active else ():
                self.evictable[self.nodes[placement.node].gpu_type, ask.priority].add(demand_id)
        if ask.siblings is not None and holding.is_active:
            self.sibling_nodes.setdefault(ask.siblings, Counter())[holding.placements[0].node] += 1

    def _unindex(self, holding: Holding) -> None:
        demand_id, ask = holding.demand.id, holding.demand.ask
        del self.holdings[demand_id]
        for placement in holding.placements:
            self._space_of(holding, placement).leave(holding)
            self._refile(self.nodes[placement.node])
        self.claims.discard(demand_id)
        self.stopping.discard(demand_id)
        if is_shared(holding):
            self.account(ask.team, holding.gpu_type).leave(holding)
            for placement in holding.placements:
                self.evictable[self.nodes[placement.node].gpu_type, ask.priority].discard(demand_id)
        if ask.siblings is not None and holding.is_active:
            self.sibling_nodes[ask.siblings] -= Counter([holding.placements[0].node])
            if not self.sibling_nodes[ask.siblings]:
                del self.sibling_nodes[ask.siblings]

    def _refile(self, space: Space) -> None:
        self.is_settled = False
        if space.is_open:
            self.indexes[space.gpu_type].file(space.node, space.free_gpus)
        else:
            self.indexes[space.gpu_type].drop(space.node)


def is_shared(holding: Holding) -> bool:
    """Work outside guarantees: the only kind that counts toward a quota, or can be evicted."""
    return holding.block is None and holding.demand.ask.priority != BLOCK


def _is_placed_block(holding: Holding) -> bool:
    return holding.demand.ask.priority == BLOCK and holding.occupies
