"""Keeps the policy's blocks the ones that the guarantees call for."""

from collections import defaultdict

from gpupool.control.pool import Pool
from gpupool.domain.reservation import Reservation
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import count_of
from gpupool.ledger.facts import BlockFact
from gpupool.policy.demand import Demand, Holding, Phase
from gpupool.policy.rules import wanted_blocks


def note_placed(pool: Pool, holding: Holding) -> None:
    _save(pool, holding)
    (placement,) = holding.placements
    message = f"holds {count_of(len(placement.gpus), 'GPU')} on {placement.node}"
    pool.announce("guarantee", holding.demand.ask.guarantee or "", message)


def release(pool: Pool, block_id: str) -> Demand:
    holding = pool.state.holdings.get(block_id)
    if holding is not None and holding.phase is Phase.RUNNING:
        pool.record_end(block_id, BlockFact, pool.now_ms)
    pool.delete_reservation(block_id)
    return pool.state.remove(block_id, pool.now_ms)


def survivors(pool: Pool, spec: PoolSpec) -> list[Holding]:
    """The blocks that stay where they are under a new spec. A shrinking guarantee gives up idle ones."""
    in_place: defaultdict[str, list[Holding]] = defaultdict(list)
    for name, blocks in pool.state.blocks.items():
        for block_id in sorted(blocks, key=lambda one: (bool(blocks[one].tenants), one)):
            in_place[name].append(pool.state.holdings[block_id])
    kept = []
    for demand in wanted_blocks(spec):
        ask = demand.ask
        candidates = in_place[ask.guarantee or ""]
        while candidates:
            old = candidates.pop()
            if old.demand.ask.gpus == ask.gpus and ask.gpu_type in (None, old.gpu_type):
                kept.append(old._replace(demand=demand))
                break
    return kept


def replace_policy(pool: Pool, spec: PoolSpec) -> None:
    """Saves the spec, and brings the blocks in line with it."""
    if spec.guarantees == pool.spec.guarantees and spec.teams == pool.spec.teams:
        pool.save_policy(spec)
        return
    state, kept = pool.state, survivors(pool, spec)
    lodgers = [holding for holding in state.holdings.values() if holding.block is not None]
    for lodger in lodgers:
        state.remove(lodger.demand.id, pool.now_ms)
    for demand in wanted_blocks(pool.spec):
        release(pool, demand.id)
    pool.save_policy(spec)
    for holding in kept:
        _save(pool, state.hold(holding))
    for lodger in lodgers:
        state.hold(lodger._replace(block=None))
    for demand in wanted_blocks(spec):
        if not state.knows(demand.id):
            state.enqueue(demand)


def _save(pool: Pool, holding: Holding) -> None:
    block_id, name = holding.demand.id, holding.demand.ask.guarantee or ""
    project = pool.spec.guarantees[name].project
    fact = BlockFact(pool.gpu_ids(holding.placements), name, project, pool.spec.team_of(project) or "")
    pool.record(block_id, fact, pool.now_ms)
    pool.save_reservation(Reservation(block_id, holding.gpu_type, holding.placements, holding.since_ms, None))
