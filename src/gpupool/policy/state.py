"""The indexed state that events update and decisions read."""

from collections import defaultdict
from typing import NamedTuple

from gpupool.domain.node import Node, NodeState, Placement
from gpupool.policy.demand import BLOCK, CLAIMED, RUNNING, STOPPING, Ask, Demand, Holding, Phase
from gpupool.policy.node_index import NodeIndex
from gpupool.policy.plan import Verdict
from gpupool.policy.queue import Queue
from gpupool.policy.quota import Account
from gpupool.policy.reach import Reach
from gpupool.policy.recent_use import RecentUse
from gpupool.policy.rules import Rules
from gpupool.policy.shapes import Shape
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
        self.spares: set[str] = set()
        self.sibling_nodes: dict[str, dict[str, int]] = {}
        self.with_time_limits = 0
        """How many holdings have one."""
        self.shapes: dict[str, list[Shape]] = {}
        """What `shapes_of` has worked out since a node or a block last changed."""
        self.version = 0
        """Grows whenever a holding enters or leaves."""
        self.reach = Reach(self)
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
        self.reach = Reach(self)
        self.holds.clear()
        for holding in self.holdings.values():
            if is_shared(holding):
                self.account(holding.demand.ask.team, holding.gpu_type).count(holding, 1)

    def set_node(self, node: Node) -> None:
        """Adds a node, or opens or closes it. To change its GPUs, remove it first."""
        space = self.nodes.get(node.name)
        if space is None:
            whole = Placement(node.name, tuple(range(len(node.gpu_ids))), node.millicpus, node.memory_mib)
            space = self.nodes[node.name] = Space(whole, node.gpu_type, node.switch)
            if node.gpu_type not in self.indexes:
                self.indexes = dict(sorted({**self.indexes, node.gpu_type: NodeIndex()}.items()))
        space.is_open = node.is_managed and (node.state is NodeState.READY or node.is_spare)
        space.is_managed, space.is_spare, space.is_kept = node.is_managed, node.is_spare, node.is_kept
        (self.spares.add if node.is_spare else self.spares.discard)(node.name)
        self._refile(space)
        self.shapes = {}
        self.holds.pop(node.gpu_type, None)

    def remove_node(self, name: str) -> None:
        space = self.nodes.pop(name)
        self.spares.discard(name)
        self.is_settled, self.shapes = False, {}
        if space.tenants:
            raise RuntimeError(f"{name} was removed while {sorted(space.tenants)} held it")
        self.indexes[space.gpu_type].drop(name)
        self.reach.changed_nodes.add(name)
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
        if self.verdicts and demand.ask in self.verdicts and self.queue.head(demand.ask) is demand:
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
        if holding.demand.ask.priority == BLOCK and holding.occupies:
            blocks = self.blocks[holding.demand.ask.guarantee or ""]
            lodgers = [self.holdings[tenant] for tenant in blocks[demand_id].tenants]
            for lodger in lodgers:
                self._index(lodger, -1)
            del blocks[demand_id]
            self.holds.pop(holding.gpu_type, None)
        self._index(holding, -1, at_ms)
        for lodger in lodgers:
            self.hold(lodger._replace(block=None))
        return holding.demand

    def hold(self, holding: Holding) -> Holding:
        """Records a claim or a run of a demand that is not in the state. Blocks go in before their work."""
        ask = holding.demand.ask
        if ask.priority == BLOCK and holding.occupies:
            self.blocks[ask.guarantee or ""][holding.demand.id] = Space(
                holding.placements[0], holding.gpu_type
            )
            self.holds.pop(holding.gpu_type, None)
        elif ask.guarantee is not None and holding.occupies:
            holding = holding._replace(block=self._block_under(ask.guarantee, holding.placements[0]))
        self._index(holding, 1, holding.since_ms)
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

    def _reindex(self, before: Holding, after: Holding) -> None:
        self._index(before, -1)
        self._index(after, 1)

    def _index(self, holding: Holding, sign: int, use_changes_ms: int | None = None) -> None:
        """Enters it with 1, and takes it out with -1."""
        (demand_id, ask, _), phase, enters = holding.demand, holding.phase, sign > 0
        self.version += 1
        if enters:
            self.holdings[demand_id] = holding
        else:
            del self.holdings[demand_id]
        is_shared_work = holding.block is None and ask.priority != BLOCK
        is_active = phase is RUNNING or phase is CLAIMED
        mark = set.add if enters else set.discard
        for placement in holding.placements:
            node = self.nodes[placement.node]
            space = node if holding.block is None else self.blocks[ask.guarantee or ""][holding.block]
            if enters:
                space.enter(demand_id, phase, placement)
            else:
                space.leave(demand_id, phase)
            self._refile(node)
            if is_shared_work and is_active:
                mark(self.evictable[node.gpu_type, ask.priority], demand_id)
        if phase is CLAIMED or phase is STOPPING:
            mark(self.claims if phase is CLAIMED else self.stopping, demand_id)
        if is_shared_work:
            self.account(ask.team, holding.gpu_type).count(holding, sign)
            if use_changes_ms is not None and phase is not CLAIMED:
                self.recent_use[ask.team].change(sign * ask.gpus * ask.nodes, use_changes_ms)
        elif ask.priority == BLOCK:
            self.shapes = {}
        if ask.time_limit_ms is not None:
            self.with_time_limits += sign
        if ask.siblings is not None and is_active:
            self._count_sibling(ask.siblings, holding.placements[0].node, sign)

    def _count_sibling(self, siblings: str, node: str, sign: int) -> None:
        nodes = self.sibling_nodes.setdefault(siblings, {})
        nodes[node] = nodes.get(node, 0) + sign
        if not nodes[node]:
            del nodes[node]
            if not nodes:
                del self.sibling_nodes[siblings]

    def _refile(self, space: Space) -> None:
        self.is_settled = False
        self.reach.changed_nodes.add(space.node)
        if space.is_open:
            self.indexes[space.gpu_type].file(space.node, (space.now.mask & space.later.mask).bit_count())
        else:
            self.indexes[space.gpu_type].drop(space.node)


def is_shared(holding: Holding) -> bool:
    """Work outside guarantees: the only kind that counts toward a quota, or can be evicted."""
    return holding.block is None and holding.demand.ask.priority != BLOCK
