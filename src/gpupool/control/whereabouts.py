"""Follows a run to where a cluster has really put it, and out of there."""

from dataclasses import replace

from gpupool.control import claims
from gpupool.control.demands import holding_of
from gpupool.control.pool import Pool
from gpupool.domain.node import Placement
from gpupool.domain.report import RunReport
from gpupool.domain.run import Run


def follow(pool: Pool, run: Run, report: RunReport) -> Run:
    places = report.placements
    if places and run.holder_id and report.engine_id:
        # It started as a job of its own just as it was to move into a block.
        return settle(pool, replace(run, placements=places, holder_id=None, is_vacated=report.is_vacated))
    if places and run.holder_id and run.started_ms is None and places[0].gpus != run.placements[0].gpus:
        run = _swap_in_block(pool, run, places[0])
    if report.is_vacated and not report.ended and not run.is_vacated:
        run = settle(pool, replace(run, is_vacated=True))
    return run


def settle(pool: Pool, run: Run) -> Run:
    """Saves the run, and gives it its place in the policy's state."""
    claims.drop(pool, run.demand_id)
    holding = claims.seat(pool, holding_of(run, pool.workloads[run.workload_id]))
    if len(holding.placements) == len(run.placements):
        return pool.save_run(replace(run, placements=holding.placements))
    if holding.placements:  # some of its nodes are not the pool's, so the policy cannot count on any
        return settle(pool, replace(run, is_vacated=True))
    return pool.save_run(replace(run, is_vacated=True))


def _swap_in_block(pool: Pool, run: Run, given: Placement) -> Run:
    """Slurm picks among a holder's GPUs. Those that had been meant for others are traded for this run's."""
    block_id = pool.state.holdings[run.demand_id].block
    if block_id is None:
        return run
    planned = run.placements[0].gpus
    gained, lost = sorted(set(given.gpus) - set(planned)), sorted(set(planned) - set(given.gpus))
    trade = dict(zip(gained + lost, lost + gained, strict=True))
    tenants = list(pool.state.blocks[run.guarantee or ""][block_id].tenants)
    holdings = [pool.state.holdings[tenant] for tenant in tenants]
    for tenant in tenants:
        pool.state.remove(tenant, pool.now_ms)
    for holding in holdings:
        (place,) = holding.placements
        places = (replace(place, gpus=tuple(sorted(trade.get(index, index) for index in place.gpus))),)
        pool.state.hold(holding._replace(placements=places))
        if lodger := pool.run_for(holding.demand.id):
            pool.save_run(replace(lodger, placements=places))
    return pool.runs[run.id]
