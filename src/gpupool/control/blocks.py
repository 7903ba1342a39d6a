"""Keeps the policy's blocks the ones that the guarantees call for. On a cluster, a job holds each."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from gpupool.control.clusters import whereabouts
from gpupool.control.pool import Pool
from gpupool.control.work import runs
from gpupool.domain.node import NodeState
from gpupool.domain.report import RunReport
from gpupool.domain.reservation import Reservation
from gpupool.domain.run import StopCause
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import SECOND_MS, count_of
from gpupool.ledger.record.facts import BlockFact
from gpupool.policy.demand import Demand, Holding, Phase
from gpupool.policy.rules import wanted_blocks

_HOLDER_PREFIX = "h-"
_HOLDER_RETRY_MS = 5 * SECOND_MS


def note_placed(pool: Pool, holding: Holding, holder_id: str | None = None) -> None:
    _save(pool, holding, holder_id)
    (placement,), name = holding.placements, holding.demand.ask.guarantee or ""
    pool.holder_problems.pop(name, None)
    for enclosed in filter(None, map(pool.run_for, pool.state.blocks[name][holding.demand.id].tenants)):
        if enclosed.started_ms is not None:
            runs.record(pool, pool.workloads[enclosed.workload_id], enclosed, pool.now_ms)
    pool.announce("guarantee", name, f"holds {count_of(len(placement.gpus), 'GPU')} on {placement.node}")


def note_holder_failed(pool: Pool, guarantee: str, problem: str) -> None:
    """The first time, the next is tried at once."""
    earlier = pool.holder_problems.get(guarantee)
    pool.holder_problems[guarantee] = problem, pool.now_ms + (_HOLDER_RETRY_MS if earlier else 0)
    if earlier is None or earlier[0] != problem:
        pool.announce("guarantee", guarantee, f"could not get a block: {problem}")


def release(pool: Pool, block_id: str) -> Demand:
    holding = pool.state.holdings.get(block_id)
    if holding is not None and holding.phase is Phase.RUNNING and not pool.is_on_cluster:
        pool.record_end(block_id, BlockFact, pool.now_ms)
    pool.delete_reservation(block_id)
    return pool.state.remove(block_id, pool.now_ms)


def holder_ids(pool: Pool) -> set[str]:
    return {one.holder_id for one in pool.reservations.values() if one.holder_id}


def take_departures(pool: Pool, reports: Mapping[str, RunReport]) -> None:
    """A block goes with its holder."""
    for block_id, reservation in list(pool.reservations.items()):
        if reservation.holder_id is not None:
            report = reports.get(reservation.holder_id)
            if report is None or report.ended or report.is_vacated:
                _give_up(pool, block_id, "its holder job has ended")
                _turn_away(pool, reservation.holder_id, reports)
    _number_unwanted_holders(pool, reports)


def _number_unwanted_holders(pool: Pool, reports: Mapping[str, RunReport]) -> None:
    """One that was called off before its first report may have started. Its ticket says what it was for."""
    known = holder_ids(pool) | {one.id for one in pool.tickets.values() if one.is_block}
    unwanted = [one for one in reports if one.startswith(_HOLDER_PREFIX) and one not in known]
    for ticket in pool.store.readings.tickets(unwanted) if unwanted else ():
        if ticket.closed_ms and (engine_id := reports[ticket.id].engine_id) not in (None, ticket.engine_id):
            successor = pool.tickets.get(ticket.demand_id)
            del pool.tickets[pool.save_ticket(replace(ticket, engine_id=engine_id)).demand_id]
            if successor:
                pool.save_ticket(successor)


def give_up_useless(pool: Pool) -> None:
    """Blocks on nodes that take no more work, and then all work whose block is gone."""
    for blocks in list(pool.state.blocks.values()):
        for block_id, block in list(blocks.items()):
            node = pool.nodes[block.node]
            if not node.is_managed:
                _give_up(pool, block_id, "the pool no longer manages the node")
            elif node.state is NodeState.DRAINING and not block.tenants:
                _give_up(pool, block_id, "the node is draining")
    holders = holder_ids(pool)
    for run in list(pool.runs.values()):
        if run.holder_id is not None and run.holder_id not in holders and not run.is_vacated:
            runs.begin_stop(pool, run, StopCause.RETIRED, "its guarantee has given up the block")


def survivors(pool: Pool, spec: PoolSpec) -> list[Holding]:
    """The blocks that stay where they are under a new spec. A shrinking guarantee gives up idle ones."""
    in_place: defaultdict[str, list[Holding]] = defaultdict(list)
    for name, blocks in pool.state.blocks.items():
        if pool.is_on_cluster and _billed_to(pool.spec, name) != _billed_to(spec, name):
            continue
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
    holders = {one.placements: one.holder_id for one in pool.reservations.values() if one.holder_id}
    lodgers = [holding for holding in state.holdings.values() if holding.block is not None]
    for lodger in lodgers:
        state.remove(lodger.demand.id, pool.now_ms)
    for demand in wanted_blocks(pool.spec):
        release(pool, demand.id)
        pool.close_ticket(demand.id)
    pool.save_policy(spec)
    pool.holder_problems = {}
    for holding in kept:
        _save(pool, state.hold(holding), holders.get(holding.placements))
    for lodger in lodgers:
        state.hold(lodger._replace(block=None))
    for demand in wanted_blocks(spec):
        if not state.knows(demand.id):
            state.enqueue(demand)


def _give_up(pool: Pool, block_id: str, why: str) -> None:
    (placement,) = pool.state.holdings[block_id].placements
    demand = release(pool, block_id)
    pool.state.enqueue(demand)
    pool.announce("guarantee", demand.ask.guarantee or "", f"gives up its block on {placement.node}: {why}")


def _turn_away(pool: Pool, holder_id: str, reports: Mapping[str, RunReport]) -> None:
    """Runs that had yet to become its steps. No report will say that their GPUs have gone to others."""
    for run in [run for run in pool.runs.values() if run.holder_id == holder_id]:
        if run.id not in reports or reports[run.id].wait is not None:
            runs.begin_stop(pool, run, StopCause.RETIRED, "its guarantee's block was lost")
            whereabouts.settle(pool, replace(pool.runs[run.id], is_vacated=True))


def _billed_to(spec: PoolSpec, name: str) -> tuple[str, str | None] | None:
    """A running job's user and account cannot be changed."""
    guarantee = spec.guarantees.get(name)
    return None if guarantee is None else (guarantee.project, guarantee.run_as)


def _save(pool: Pool, holding: Holding, holder_id: str | None) -> None:
    block_id, name = holding.demand.id, holding.demand.ask.guarantee or ""
    if not pool.is_on_cluster:
        project = pool.spec.guarantees[name].project
        fact = BlockFact(pool.gpu_ids(holding.placements), name, project, pool.spec.team_of(project) or "")
        pool.record(block_id, fact, pool.now_ms)
    where = holding.gpu_type, holding.placements
    pool.save_reservation(Reservation(block_id, *where, holding.since_ms, None, holder_id))
