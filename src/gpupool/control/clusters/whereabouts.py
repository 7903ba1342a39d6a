"""Follows a run to where a cluster has really put it, and out of there."""

from dataclasses import replace

from gpupool.control.clusters import claims
from gpupool.control.demands import holding_of
from gpupool.control.pool import Pool
from gpupool.domain.node import Placement
from gpupool.domain.report import RunReport
from gpupool.domain.run import Run


def follow(pool: Pool, run: Run, report: RunReport) -> Run:
    places = report.placements
    has_left = report.is_vacated or report.ended
    if places and run.holder_id and report.engine_id:
        # It started as a job of its own just as it was to move into a block.
        run = replace(run, placements=places, gpu_type=gpu_type_of(pool, places) or run.gpu_type)
        return settle(pool, replace(run, holder_id=None, is_vacated=has_left))
    if places and run.holder_id and run.started_ms is None and places[0].gpus != run.placements[0].gpus:
        if has_left or run.is_vacated:
            return settle(pool, replace(run, placements=places, is_vacated=True))
        return _swap_in_holder(pool, run, places[0])
    if report.is_vacated and not report.ended and not run.is_vacated:
        return settle(pool, replace(run, is_vacated=True))
    return run


def gpu_type_of(pool: Pool, places: tuple[Placement, ...]) -> str | None:
    return next((pool.nodes[one.node].gpu_type for one in places if one.node in pool.nodes), None)


def settle(pool: Pool, run: Run) -> Run:
    """Saves the run, and gives it its place in the policy's state."""
    claims.drop(pool, run.demand_id)
    holding = claims.seat(pool, holding_of(run, pool.workloads[run.workload_id]))
    if len(holding.placements) == len(run.placements):
        return pool.save_run(replace(run, placements=holding.placements))
    if holding.placements:  # some of its nodes are not the pool's, so the policy cannot count on any
        return settle(pool, replace(run, is_vacated=True))
    return pool.save_run(replace(run, is_vacated=True))


def _swap_in_holder(pool: Pool, run: Run, given: Placement) -> Run:
    """Slurm picks among a holder's GPUs. Those that had been meant for others are traded for this run's."""
    planned = run.placements[0].gpus
    gained, lost = sorted(set(given.gpus) - set(planned)), sorted(set(planned) - set(given.gpus))
    trade = dict(zip(gained + lost, lost + gained, strict=True))
    lodgers = [one for one in pool.runs.values() if one.holder_id == run.holder_id and not one.is_vacated]
    holdings = [pool.state.holdings[lodger.demand_id] for lodger in lodgers]
    for lodger in lodgers:
        pool.state.remove(lodger.demand_id, pool.now_ms)
    for lodger, holding in zip(lodgers, holdings, strict=True):
        (place,) = holding.placements
        gpus = tuple(sorted(trade.get(index, index) for index in place.gpus))
        traded = holding._replace(placements=(replace(place, gpus=gpus),))
        # Where the block was given up, others may have claimed its GPUs.
        held = claims.seat(pool, traded) if holding.block is None else pool.state.hold(traded)
        pool.save_run(replace(lodger, placements=held.placements))
    return pool.runs[run.id]
