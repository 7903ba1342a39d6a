"""Opens a repair for a fault, or adds the fault to the one that is under way."""

from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.repair import evacuation, exams, pardons, vigil
from gpupool.control.repair.round import Round, amend, enter, new_repair, save
from gpupool.domain.health.outage import ROUTINE_TEST
from gpupool.domain.health.repair import NODE_LOST, Fault, Repair, Step, Trial
from gpupool.domain.health.rule import Action
from gpupool.domain.units import MINUTE_MS
from gpupool.health import escalation

_CRASH_COMES_BEFORE_MS = MINUTE_MS


def take_fault(pool: Pool, name: str, fault: Fault) -> None:
    repair = pool.repairs.get(name)
    if repair is not None and pool.record_of(name).maintenance is not None:
        _note_in_maintenance(pool, name, repair, fault)
        return
    if repair is None or repair.fault is None or repair.step is Step.RETURN:
        _open(pool, name, fault, repair)
    elif repair.step is Step.TEST:
        _interrupt_test(pool, name, repair, fault)
    elif repair.step in (Step.QUEUED, Step.DRAIN) or _outranks(fault, repair):
        _aggravate(pool, name, repair, fault)
    untreated = pool.repairs[name].untreated
    if not fault.is_condition and (untreated is None or fault.gravity > untreated.gravity):
        amend(pool, name, untreated=fault)


def drain(pool: Pool, name: str, **changes: object) -> None:
    repair = enter(pool, name, Step.DRAIN, **changes)
    if repair.urgency == "now" and repair.fault:
        since_ms = repair.fault.at_ms - _CRASH_COMES_BEFORE_MS
        amend(pool, name, crashed_since_ms=since_ms)
        pardons.pardon(pool, name, since_ms, f"node {name} failed: {repair.fault}")
        evacuation.stop_at_once(pool, name, f"node {name} failed: {repair.fault}")


def is_over(this: Round, name: str) -> bool:
    """Only a monitor that sees can say so, and never of a line in the log."""
    pool = this.pool
    repair, watch = pool.repairs[name], pool.watches.get(name)
    if repair.fault is None or not repair.fault.is_condition:
        return False
    if repair.untreated and repair.step is not Step.WAIT:
        return False
    if watch is None or not watch.has_spoken or vigil.is_overdue(pool, watch):
        return False
    return repair.fault.rule == NODE_LOST or not (watch.blind or watch.conditions)


def _outranks(fault: Fault, repair: Repair) -> bool:
    """A reset or a reboot that is under way is given up only for a replacement."""
    is_graver = fault.action.rank > repair.remedy.rank
    return is_graver and (repair.step is Step.WAIT or fault.action is Action.REPLACE)


def _open(pool: Pool, name: str, fault: Fault, planned: Repair | None) -> None:
    record = pool.record_of(name)
    history = escalation.history_of(record.identity, pool.treatments.values(), pool.now_ms)
    remedy, why = escalation.first_remedy(fault, history)
    repair = new_repair(pool, fault.rule, Step.QUEUED, remedy, fault.urgency, planned)
    trial = Trial("deep" if history else "standard")
    doubted = planned.doubted_partners if planned else ()
    save(
        pool,
        name,
        replace(repair, fault=fault, boot_id=record.boot_id, trial=trial, doubted_partners=doubted),
    )
    evidence = f" ({fault.evidence[0]})" if fault.evidence else ""
    pool.announce("fault", name, f"{fault}{evidence}. It calls for a {remedy}{why and f', since {why}'}")
    if planned is not None and planned.cause != ROUTINE_TEST and planned.step is not Step.RETURN:
        # It was out of service for good reason, so draining it takes nothing more away.
        drain(pool, name)


def _note_in_maintenance(pool: Pool, name: str, repair: Repair, fault: Fault) -> None:
    """Someone may have their hands on it."""
    if repair.told != fault.rule:
        amend(pool, name, told=fault.rule)
        pool.announce("health", name, f"{fault}. An admin has drained it, so it is not repaired")
    if repair.step is Step.DRAIN and fault.urgency == "now" != repair.urgency:
        drain(pool, name, fault=fault, cause=fault.rule, urgency="now")


def _interrupt_test(pool: Pool, name: str, repair: Repair, fault: Fault) -> None:
    """Another fault than the one that was treated says nothing against that remedy."""
    # The remedy itself may land late, on a machine that had just come back by itself.
    may_be_remedy = fault.rule == NODE_LOST and repair.remedies < 2
    is_another = repair.fault is not None and repair.fault.rule != fault.rule
    if may_be_remedy or (is_another and repair.remedies < escalation.MOST_REMEDIES):
        pool.announce("fault", name, f"also {fault}. It calls for a {fault.action}")
        enter(pool, name, Step.DRAIN, fault=fault, remedy=fault.action, urgency=fault.urgency)
    else:
        exams.escalate(pool, name, fault)


def _aggravate(pool: Pool, name: str, repair: Repair, fault: Fault) -> None:
    remedy = escalation.stronger_of(repair.remedy, fault.action)
    is_sooner = evacuation.URGENCIES.index(fault.urgency) < evacuation.URGENCIES.index(repair.urgency)
    if remedy is repair.remedy and not is_sooner:
        return
    amend(pool, name, fault=fault, remedy=remedy, urgency=fault.urgency if is_sooner else repair.urgency)
    pool.announce("fault", name, f"also {fault}. It calls for a {remedy}")
    if repair.step is Step.QUEUED:
        is_held = repair.is_held and fault.rule == repair.cause
        amend(pool, name, cause=fault.rule, began_ms=pool.now_ms, is_held=is_held)
    else:
        drain(pool, name)
