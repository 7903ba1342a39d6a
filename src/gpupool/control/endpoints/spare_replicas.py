"""Replicas that only requests of low priority call for. They are low work on GPUs that nobody else wants."""

from dataclasses import replace

from gpupool.control.clusters import tickets
from gpupool.control.demands import holding_of
from gpupool.control.endpoints import slots
from gpupool.control.endpoints.replicas import Replica, firm, firm_slots, replicas_of, worth_keeping
from gpupool.control.pool import Pool
from gpupool.control.work import runs, waiting
from gpupool.domain.run import Run
from gpupool.domain.workload import Workload


def give_way(pool: Pool, endpoint: Workload, replicas: list[Replica], wanted: int) -> Workload:
    """Production takes over those that it needs, which saves it a start. Outdated ones get no successor."""
    spare = sorted((one for one in replicas if one.is_spare), key=worth_keeping, reverse=True)
    if leavers := [one for one in spare if one.is_outgoing or one.is_spent]:
        endpoint = _without(pool, endpoint, leavers)
    # One that is moving has its successor on the way.
    placed = sum(
        one.is_placed and not one.is_spent and (not one.is_outgoing or one.slot == endpoint.moving_slot)
        for one in firm(replicas)
    )
    for replica in [one for one in spare if one not in leavers][: max(0, wanted - placed)]:
        assert replica.run is not None
        left = tuple(slot for slot in endpoint.spare_slots if slot != replica.slot)
        endpoint = pool.save_workload(replace(endpoint, spare_slots=left))
        _promote(pool, endpoint, replica.run)
    return endpoint


def resize(pool: Pool, endpoint: Workload, wanted: int, new_from_slot: int) -> Workload:
    """Slots from `new_from_slot` on have yet to be through a decision."""
    replicas, queued = replicas_of(pool, endpoint), pool.state.queue.demands
    if any(slot < new_from_slot and endpoint.demand_id(slot) in queued for slot in firm_slots(endpoint)):
        wanted = 0  # Production lacks room, and may be of too low a priority to evict them.
    elif any(one.is_outgoing for one in replicas):
        wanted = min(wanted, len(endpoint.spare_slots))  # An update needs the free GPUs.
    if wanted > len(endpoint.spare_slots):
        added = range(endpoint.next_slot, endpoint.next_slot + wanted - len(endpoint.spare_slots))
        grown = replace(
            endpoint,
            slots=(*endpoint.slots, *added),
            spare_slots=(*endpoint.spare_slots, *added),
            next_slot=added.stop,
        )
        waiting.enqueue(pool, pool.save_workload(grown))
        return grown
    if wanted == len(endpoint.spare_slots):
        return endpoint
    placed = {one.slot: one for one in replicas if one.is_spare}
    spare = [placed.get(slot) or Replica(slot, None, False, False, False) for slot in endpoint.spare_slots]
    leavers = sorted(spare, key=worth_keeping, reverse=True)[wanted:]
    return _without(pool, endpoint, leavers)


def _without(pool: Pool, endpoint: Workload, leavers: list[Replica]) -> Workload:
    gone = {one.slot for one in leavers}
    endpoint = replace(
        endpoint,
        slots=tuple(slot for slot in endpoint.slots if slot not in gone),
        spare_slots=tuple(slot for slot in endpoint.spare_slots if slot not in gone),
        moving_slot=None if endpoint.moving_slot in gone else endpoint.moving_slot,
    )
    slots.retire(pool, endpoint, leavers)
    return endpoint


def _promote(pool: Pool, endpoint: Workload, run: Run) -> None:
    run = pool.save_run(replace(run, priority=endpoint.priority, guarantee=endpoint.spec.guarantee))
    held = pool.state.holdings[run.demand_id]
    # As of its start, since holding it again counts its team's recent use from there.
    pool.state.remove(run.demand_id, held.since_ms)
    pool.state.hold(held._replace(demand=holding_of(run, endpoint).demand))
    if pool.is_on_cluster:
        tickets.note_promotion(pool, run)
    elif run.started_ms is not None:
        runs.record(pool, endpoint, run, pool.now_ms)
    pool.announce("scaled", endpoint, f"replica {run.attempt} is no longer spare: production needs it")
