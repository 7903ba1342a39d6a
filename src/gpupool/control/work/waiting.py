"""Puts a workload's demands into the policy's queue, and takes them out."""

from gpupool.control.demands import demand_of
from gpupool.control.pool import Pool
from gpupool.domain.workload import Workload


def enqueue(pool: Pool, workload: Workload) -> None:
    """Whatever of it should run, and neither runs nor waits."""
    if workload.not_before_ms > pool.now_ms:
        pool.paused.add(workload.id)
        return
    pool.paused.discard(workload.id)
    for demand_id in workload.demand_ids:
        if not pool.state.knows(demand_id):
            pool.state.enqueue(demand_of(workload, demand_id))


def withdraw(pool: Pool, demand_id: str) -> None:
    """Ends a demand's wait or claim. A run is left alone."""
    if pool.state.knows(demand_id) and pool.run_for(demand_id) is None:
        pool.state.remove(demand_id, pool.now_ms)
        pool.delete_reservation(demand_id)


def requeue(pool: Pool, workload: Workload) -> None:
    """After a change to what it asks for."""
    for demand_id in workload.demand_ids:
        withdraw(pool, demand_id)
    enqueue(pool, workload)


def end_pauses(pool: Pool) -> int | None:
    """Returns when the next pause ends."""
    for workload_id in sorted(pool.paused):
        enqueue(pool, pool.workloads[workload_id])
    return min((pool.workloads[workload_id].not_before_ms for workload_id in pool.paused), default=None)
