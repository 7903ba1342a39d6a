"""Moves each repair on from the step that it is at."""

from gpupool.control.pool import Pool
from gpupool.control.repair import (
    evacuation,
    exams,
    faults,
    holding,
    idle_nodes,
    remedies,
    sittings,
    soperator,
)
from gpupool.control.repair.round import Round, amend, enter, save
from gpupool.domain.health.outage import MAINTENANCE, ROUTINE_TEST
from gpupool.domain.health.repair import NODE_LOST, Repair, Step
from gpupool.domain.health.rule import Action
from gpupool.domain.units import MINUTE_MS, SECOND_MS, format_duration

_FATAL_DRAIN_MS = 2 * MINUTE_MS
"""Processes on a dead GPU may never go, and only the reboot ends them."""
_MOST_STEPS_AT_ONCE = 8


def advance(this: Round, name: str) -> None:
    pool = this.pool
    for _ in range(_MOST_STEPS_AT_ONCE):
        if (repair := pool.repairs.get(name)) is None:
            return
        sittings.clear_away(this, name)
        if soperator.has(pool, name) and repair.step is not Step.RETURN:
            soperator.stand_by(this, name, pool.repairs[name])
        else:
            _take_step(this, name, pool.repairs[name])
        if pool.repairs.get(name) == repair:
            return
    this.due.append(pool.now_ms)


def _take_step(this: Round, name: str, repair: Repair) -> None:
    pool = this.pool
    if repair.cause == ROUTINE_TEST and repair.step is not Step.RETURN and _must_yield(pool, name, repair):
        enter(pool, name, Step.RETURN, note="its test has given way to work")
        return
    match repair.step:
        case Step.QUEUED if holding.is_closed(repair):
            evacuation.move_work(this, name, "when-idle")
        case Step.DRAIN:
            _drain(this, name, repair)
        case Step.RESET | Step.REBOOT | Step.REPLACE:
            remedies.follow(this, name)
        case Step.TEST:
            exams.follow(this, name)
        case Step.PARTNER if not pool.record_of(name).news and not _is_lent(pool, name):
            enter(pool, name, Step.RETURN)
        case Step.WAIT:
            _wait(this, name, repair)
        case Step.MAINTENANCE if pool.record_of(name).maintenance is None:
            enter(pool, name, Step.RETURN)
        case Step.RETURN if not evacuation.is_examined(pool, name):
            _return(pool, name, repair)


def _must_yield(pool: Pool, name: str, repair: Repair) -> bool:
    """Not after a failure, which a second run must confirm."""
    has_work = bool(pool.state.nodes[name].tenants)
    return not repair.trial.failures and (has_work or idle_nodes.is_wanted(pool, name))


def _is_lent(pool: Pool, name: str) -> bool:
    return any(one.step is Step.TEST and one.trial.partner == name for one in pool.repairs.values())


def _drain(this: Round, name: str, repair: Repair) -> None:
    pool = this.pool
    if repair.cause != ROUTINE_TEST:
        evacuation.move_work(this, name, repair.urgency)
    if pool.is_on_cluster and name not in this.observation.obeyed and not this.is_anothers(name):
        return
    if not evacuation.is_empty(pool, name):
        is_overdue = (
            repair.urgency == "now" and repair.fault and this.has_come(repair.step_ms + _FATAL_DRAIN_MS)
        )
        if repair.remedy is Action.NONE or not (
            is_overdue or evacuation.is_empty(pool, name, but_for_stuck=True)
        ):
            return
        if repair.remedy is not Action.REPLACE:
            repair = amend(pool, name, remedy=Action.REBOOT)
    if repair.remedy is Action.NONE:
        enter(pool, name, Step.MAINTENANCE)
        return
    was_lost = repair.fault and repair.fault.rule == NODE_LOST
    if (was_lost or holding.hindrance(pool, name)) and faults.is_over(this, name):
        repair = amend(pool, name, remedy=Action.TEST, is_held=False)
    why = holding.hindrance(pool, name) if repair.remedy is not Action.TEST else None
    if repair.fault and this.is_anothers(name) and not repair.is_approved:
        why = f"someone else has taken it out of service ({this.seen[name].reason or 'for a reboot'})"
    if why is None:
        remedies.begin(this, name)
    else:
        amend(pool, name, note=why)


def _wait(this: Round, name: str, repair: Repair) -> None:
    """Besides these, a reboot, other hardware and an admin end it."""
    pool = this.pool
    if repair.awaits_test:
        if this.has_come(repair.retry_ms or 0):
            exams.begin(pool, name, repair.trial.depth)
    elif faults.is_over(this, name):
        exams.begin(pool, name, repair.trial.depth)
    elif repair.retry_ms is not None and this.has_come(repair.retry_ms):
        enter(pool, name, Step.DRAIN)


def _return(pool: Pool, name: str, repair: Repair) -> None:
    note = repair.note and f": {repair.note}"
    if pool.record_of(name).maintenance is not None:
        pool.announce("repair", name, f"it stays drained for maintenance{note}")
        enter(pool, name, Step.DRAIN, cause=MAINTENANCE, fault=None, remedy=Action.NONE, urgency="when-idle")
        return
    save(pool, name, None)
    if repair.fault is not None:
        lasted = format_duration((pool.now_ms - repair.began_ms) // SECOND_MS * SECOND_MS)
        pool.announce("recovered", name, f"it is back in service, {lasted} after {repair.cause}{note}")
    elif note:
        pool.announce("repair", name, f"it is in service{note}")
