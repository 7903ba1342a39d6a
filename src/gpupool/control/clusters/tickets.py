"""On a cluster, waiting work also waits in the cluster's own queue, and runs where that puts it."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import filterfalse

from gpupool.control import blocks
from gpupool.control.clusters import claims, whereabouts
from gpupool.control.demands import demand_of, guarantee_of, priority_of
from gpupool.control.pool import Pool
from gpupool.control.work import runs
from gpupool.domain.clusters.ticket import Ticket
from gpupool.domain.report import RunReport, Wait
from gpupool.domain.run import Run, StopCause
from gpupool.domain.workload import workload_id_of
from gpupool.policy.demand import BLOCK, Demand, Holding, Phase
from gpupool.policy.plan import Obstacle
from gpupool.policy.rules import wanted_blocks


def take_tickets(pool: Pool, reports: Mapping[str, RunReport]) -> None:
    """What the cluster has started becomes a run or a block. The rest may evict once it only lacks room."""
    wanted = _wanted(pool)
    _close_unwanted(pool, wanted)
    earlier, pool.waits = pool.waits, {}
    for demand_id, ticket in list(pool.tickets.items()):
        report = reports.get(ticket.id)
        if report is None or report.wait != earlier.get(demand_id):
            pool.at_rest.pop(demand_id, None)
        if report is None:
            if _is_outdated(pool, ticket):
                _close_unused(pool, ticket)
            continue
        if report.engine_id not in (None, ticket.engine_id):
            ticket = pool.save_ticket(replace(ticket, engine_id=report.engine_id))
        if report.wait is not None:
            pool.waits[demand_id] = report.wait
        elif _was_withdrawn(report):
            _close_unused(pool, ticket)
        elif ticket.is_block:
            _take_holder(pool, ticket, wanted.pop(demand_id), report)
        else:
            _take_run(pool, ticket, report)


def qualify(pool: Pool) -> None:
    queued = pool.state.queue.demands
    for demand_id in [one for one, demand in pool.at_rest.items() if queued.get(one) is not demand]:
        del pool.at_rest[demand_id]
    for demand in _wanted(pool).values():
        wait, ticket = pool.waits.get(demand.id) or Wait("", None), pool.tickets.get(demand.id)
        demand = demand._replace(ask=demand.ask._replace(barred=wait.barred)) if wait.barred else demand
        has_failed = demand.ask.priority == BLOCK and demand.ask.guarantee in pool.holder_problems
        is_hindered = _is_outdated(pool, ticket) if ticket else has_failed
        claims.qualify(pool, demand, False if is_hindered else wait.needs_only_room, wait.is_vetted)
        is_job = demand.id in pool.workloads
        if is_job and demand.id in pool.waits and demand.id in queued and not is_hindered:
            pool.at_rest[demand.id] = queued[demand.id]


def standing_ids(pool: Pool) -> set[str]:
    """The tickets that are to stay in the cluster's queue."""
    return {one.id for key, one in pool.tickets.items() if key in pool.at_rest or not _is_outdated(pool, one)}


def issue(pool: Pool) -> None:
    wanted = _wanted(pool)
    _close_unwanted(pool, wanted)
    for demand in wanted.values():
        if demand.id not in pool.tickets and not _waits_for_something_else(pool, demand):
            pool.save_ticket(
                _block_ticket(pool, demand) if demand.ask.priority == BLOCK else _ticket(pool, demand)
            )


def note_promotion(pool: Pool, run: Run) -> None:
    """The cluster's accounting keeps the priority that a job was submitted with, so the ledger needs this."""
    ticket = _ticket(pool, pool.state.holdings[run.demand_id].demand, run.id)
    pool.save_ticket(replace(ticket, id=ticket.promotion_id, engine_id=pool.reports[run.id].engine_id))
    pool.close_ticket(run.demand_id)


def _wanted(pool: Pool) -> dict[str, Demand]:
    """The pool's own waiting demands, as they would be on an engine without a queue, less those at rest."""
    if pool.is_winding_down or not pool.stewardship.manages:
        pool.at_rest.clear()
        return {}
    state, demands, at_rest = pool.state, wanted_blocks(pool.spec), pool.at_rest
    for demand_id in (*pool.stalls, *pool.vettings, *filterfalse(state.queue.demands.__contains__, at_rest)):
        at_rest.pop(demand_id, None)
    for workload_id in filterfalse(at_rest.__contains__, pool.workloads):
        demands += pool.demands_of(pool.workloads[workload_id])
    return {one.id: one for one in demands if one.id in state.queue.demands or one.id in state.claims}


def _waits_for_something_else(pool: Pool, demand: Demand) -> bool:
    if demand.ask.priority == BLOCK:
        return pool.holder_problems.get(demand.ask.guarantee or "", ("", 0))[1] > pool.now_ms
    queued = pool.state.queue.demands.get(demand.id)
    verdict = queued and pool.state.verdicts.get(queued.ask)
    return bool(verdict and verdict.obstacle is Obstacle.GUARANTEE_MOVING)


def _close_unwanted(pool: Pool, wanted: Mapping[str, Demand]) -> None:
    """A job's outdated ticket stays until the cluster has let go of it, or the job might run twice."""
    for demand_id in list(filterfalse(pool.at_rest.__contains__, pool.tickets)):
        ticket, is_replica = pool.tickets[demand_id], workload_id_of(demand_id) in pool.endpoint_ids
        if demand_id not in wanted:
            if not _is_of_stopped_job(pool, ticket):
                pool.close_ticket(demand_id)
        elif is_replica and _is_outdated(pool, ticket):
            pool.close_ticket(demand_id)


def _close_unused(pool: Pool, ticket: Ticket) -> None:
    pool.close_ticket(ticket.demand_id)
    if _is_of_stopped_job(pool, ticket):
        runs.end_if_stopped(pool, pool.workloads[ticket.demand_id], pool.now_ms)


def _is_of_stopped_job(pool: Pool, ticket: Ticket) -> bool:
    job = pool.workloads.get(ticket.demand_id)
    return job is not None and job.stopped_by is not None


def _is_outdated(pool: Pool, ticket: Ticket) -> bool:
    workload = pool.workloads.get(workload_id_of(ticket.demand_id))
    if workload is not None and (
        workload.stopped_by is not None
        or workload.revision != ticket.revision
        or priority_of(workload, ticket.demand_id) != ticket.priority
    ):
        return True
    return ticket.created_ms < pool.stewardship.since_ms


def _was_withdrawn(report: RunReport) -> bool:
    """By the pool, before it had started."""
    return report.ended and not report.placements and report.tasks[0].signalled_ms is not None


def _ticket(pool: Pool, demand: Demand, run_id: str | None = None) -> Ticket:
    workload = pool.workloads[workload_id_of(demand.id)]
    return Ticket(
        id=run_id or f"{workload.id}-{pool.random_hex(4)}",
        demand_id=demand.id,
        revision=workload.revision,
        secret=pool.random_hex(32) if workload.kind == "endpoint" else "",
        name=workload.name,
        project=workload.project,
        team=workload.team,
        user=workload.user,
        unix_user=workload.unix_user,
        guarantee=guarantee_of(workload, demand.id),
        is_block=False,
        created_ms=pool.now_ms,
        priority=priority_of(workload, demand.id),
    )


def _block_ticket(pool: Pool, demand: Demand) -> Ticket:
    name = demand.ask.guarantee or ""
    guarantee = pool.spec.guarantees[name]
    return Ticket(
        id=f"h-{pool.random_hex(8)}",
        demand_id=demand.id,
        revision=0,
        secret="",
        name=name,
        project=guarantee.project,
        team=pool.spec.team_of(guarantee.project) or "",
        user="",
        unix_user=guarantee.run_as or pool.owner or "",
        guarantee=name,
        is_block=True,
        created_ms=pool.now_ms,
    )


def _take_holder(pool: Pool, ticket: Ticket, demand: Demand, report: RunReport) -> None:
    pool.close_ticket(demand.id)
    claims.drop(pool, demand.id)
    places = report.placements or ()
    if report.ended or report.is_vacated or [len(one.gpus) for one in places] != [demand.ask.gpus]:
        blocks.note_holder_failed(
            pool, ticket.name, report.tasks[0].problem or "its job ended, or got no GPU"
        )
        pool.state.enqueue(demand)
        return
    (place,), node = places, pool.nodes[places[0].node]
    # A cluster that does not hand out memory says that its jobs have none.
    place = replace(
        place, memory_mib=place.memory_mib or node.memory_mib * len(place.gpus) // len(node.gpu_ids)
    )
    holding = Holding(demand, node.gpu_type, (place,), Phase.RUNNING, pool.now_ms)
    blocks.note_placed(pool, claims.seat(pool, holding), ticket.id)


def _take_run(pool: Pool, ticket: Ticket, report: RunReport) -> None:
    workload = pool.workloads[workload_id_of(ticket.demand_id)]
    demand = demand_of(workload, ticket.demand_id)
    claims.drop(pool, demand.id)
    places = report.placements or ()
    gpu_type = whereabouts.gpu_type_of(pool, places) or demand.ask.gpu_type or ""
    run = runs.create(pool, Holding(demand, gpu_type, places, Phase.RUNNING, pool.now_ms))
    # It may have started, and even ended, long before this look.
    starts = (task.started_ms for task in report.tasks if task.started_ms is not None)
    run = replace(run, decided_ms=max(ticket.created_ms, min([pool.now_ms, *starts])))
    run = replace(run, is_vacated=report.is_vacated or report.ended)
    whereabouts.settle(pool, run)
    if workload.stopped_by is not None:
        runs.begin_stop(pool, pool.runs[run.id], StopCause.STOPPED, f"stopped by {workload.stopped_by}")
    runs.take_report(pool, pool.runs[run.id], report)
