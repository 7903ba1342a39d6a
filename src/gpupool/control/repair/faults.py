"""Opens repairs for new faults, and lets them drain their nodes as far as the caps and holds allow."""

from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.repair import evacuation, exams, pardons, vigil
from gpupool.control.repair.judging import judge
from gpupool.control.repair.round import Round, amend, enter, new_repair, save
from gpupool.domain.health.outage import NEW_NODE, ROUTINE_TEST
from gpupool.domain.health.repair import NODE_LOST, Fault, NodeRecord, Repair, Step, Trial
from gpupool.domain.health.report import Sighting
from gpupool.domain.health.rule import Action
from gpupool.domain.units import MINUTE_MS, count_of, format_duration
from gpupool.health import escalation, restraint

_CRASH_COMES_BEFORE_MS = MINUTE_MS
_PROCEED = "`gpupool node proceed` lets it go on"


def take_up(this: Round) -> None:
    """Before the runs' reports are taken in, so that one which has just crashed is no failure."""
    pool = this.pool
    _note_arrivals(this)
    for name in [name for name in pool.node_records if name not in this.seen and name not in pool.nodes]:
        pool.delete_node_record(name)
    for name, watch in pool.watches.items():
        if watch.failed_probes or name in this.observation.lost_nodes:
            _note_loss(this, name)
    for record in [
        one for one in pool.node_records.values() if one.news or one.is_new_hardware or one.repair
    ]:
        if record.name not in this.seen:
            continue
        if not this.seen[record.name].is_managed:
            pool.save_node_record(
                replace(record, news=None, repair=None, maintenance=None, is_new_hardware=False)
            )
            continue
        _note_fresh_start(this, record)
        if news := pool.record_of(record.name).news:
            pool.save_node_record(replace(pool.record_of(record.name), news=None))
            take_fault(pool, record.name, news)
    if pool.repairs:
        _hold_epidemics(this)
        _admit(this)


def take_fault(pool: Pool, name: str, fault: Fault) -> None:
    repair = pool.repairs.get(name)
    if repair is not None and repair.remedy is Action.NONE and repair.step is not Step.RETURN:
        _note_in_maintenance(pool, name, repair, fault)
    elif repair is None or repair.fault is None or repair.step is Step.RETURN:
        _open(pool, name, fault, repair)
    elif repair.step is Step.TEST:
        exams.escalate(pool, name, fault)
    elif repair.step in (Step.QUEUED, Step.DRAIN) or fault.action is Action.REPLACE is not repair.remedy:
        _aggravate(pool, name, repair, fault)


def hindrance(this: Round, name: str) -> str | None:
    """Why no remedy may be applied."""
    repair = this.pool.repairs[name]
    if repair.is_approved or repair.fault is None:
        return None
    if repair.is_held:
        return f"held, since many nodes show this fault; {_PROCEED}"
    return "held, since health is in observe mode" if this.pool.spec.health.mode == "observe" else None


def _open(pool: Pool, name: str, fault: Fault, planned: Repair | None) -> None:
    history = escalation.history_of(pool.record_of(name).identity, pool.treatments.values(), pool.now_ms)
    remedy, why = escalation.first_remedy(fault, history)
    repair = new_repair(pool, fault.rule, Step.QUEUED, remedy, fault.urgency)
    exam = replace(planned.exam, is_called_off=True) if planned and planned.exam else None
    trial = Trial("deep" if history else "standard")
    save(
        pool, name, replace(repair, fault=fault, boot_id=pool.record_of(name).boot_id, exam=exam, trial=trial)
    )
    evidence = f" ({fault.evidence[0]})" if fault.evidence else ""
    pool.announce("fault", name, f"{fault}{evidence}. It calls for a {remedy}{why and f', since {why}'}")
    if planned is not None and planned.cause != ROUTINE_TEST and planned.step is not Step.RETURN:
        # It was out of service for good reason, so draining it takes nothing more away.
        _drain(pool, name)


def _note_in_maintenance(pool: Pool, name: str, repair: Repair, fault: Fault) -> None:
    """Someone may have their hands on it."""
    if repair.told != fault.rule:
        amend(pool, name, told=fault.rule)
        pool.announce("health", name, f"{fault}. An admin has drained it, so it is not repaired")
    if repair.step is Step.DRAIN and fault.urgency == "now" != repair.urgency:
        amend(pool, name, fault=fault, cause=fault.rule, urgency="now")
        _drain(pool, name)


def _aggravate(pool: Pool, name: str, repair: Repair, fault: Fault) -> None:
    remedy = max(repair.remedy, fault.action, key=lambda action: action.rank)
    is_sooner = evacuation.URGENCIES.index(fault.urgency) < evacuation.URGENCIES.index(repair.urgency)
    if remedy is repair.remedy and not is_sooner:
        if repair.fault and repair.fault.is_condition and not fault.is_condition and fault.action is remedy:
            amend(pool, name, fault=fault)
        return
    amend(pool, name, fault=fault, remedy=remedy, urgency=fault.urgency if is_sooner else repair.urgency)
    pool.announce("fault", name, f"also {fault}. It calls for a {remedy}")
    if repair.step is not Step.QUEUED:
        _drain(pool, name)


def _drain(pool: Pool, name: str) -> None:
    repair = enter(pool, name, Step.DRAIN)
    if repair.urgency == "now" and repair.fault:
        since_ms = repair.fault.at_ms - _CRASH_COMES_BEFORE_MS
        amend(pool, name, crashed_since_ms=since_ms)
        pardons.pardon(pool, name, since_ms, f"node {name} failed: {repair.fault}")
        evacuation.stop_at_once(pool, name, f"node {name} failed: {repair.fault}")


def _note_arrivals(this: Round) -> None:
    """Those that a pool finds when it is founded are in service already."""
    pool = this.pool
    new = this.seen.keys() - pool.nodes.keys() if pool.is_on_cluster and pool.nodes else set()
    if new and any(one.boot_id for one in pool.node_records.values()):
        for name in sorted(new - pool.repairs.keys() - this.observation.rebooting_nodes):
            _test_as_new(this, name)


def _test_as_new(this: Round, name: str) -> None:
    pool, site = this.pool, this.pool.spec.health
    if site.mode == "enforce" and site.tests.new_nodes and exams.tester(pool) and this.seen[name].is_managed:
        repair = new_repair(pool, NEW_NODE, Step.DRAIN, Action.TEST, "when-idle")
        save(pool, name, replace(repair, trial=Trial("deep")))


def _note_loss(this: Round, name: str) -> None:
    pool, record, watch = this.pool, this.pool.record_of(name), this.pool.watches[name]
    is_given_up = name in this.observation.lost_nodes and vigil.is_overdue(pool, watch)
    if not (is_given_up or vigil.is_lost(pool, watch)) or name not in this.seen or this.is_anothers(name):
        return
    repair = record.repair
    if (
        record.excused_until_ms > pool.now_ms
        or pool.spec.health.mode == "observe"
        or NODE_LOST in record.waived
    ):
        return
    if repair and (repair.step not in (Step.QUEUED, Step.DRAIN, Step.TEST) or _is_lost_already(repair)):
        return
    silent_ms = pool.now_ms - watch.heard_ms
    evidence = (
        f"its monitor has been silent for {format_duration(silent_ms // 1000 * 1000)}, and it does not answer"
    )
    if faults := judge(pool, [Sighting(NODE_LOST, "", (evidence,), silent_ms)], are_conditions=True).faults:
        pool.save_node_record(replace(record, news=record.news or faults[0]))


def _is_lost_already(repair: Repair) -> bool:
    return (
        repair.step is not Step.TEST and repair.urgency == "now" and repair.remedy.rank >= Action.REBOOT.rank
    )


def _note_fresh_start(this: Round, record: NodeRecord) -> None:
    """A reboot or other hardware, whoever brought it about. What is reported from here on is of the new."""
    pool, name, repair = this.pool, record.name, record.repair
    if record.is_new_hardware:
        pool.save_node_record(replace(record, is_new_hardware=False))
        pool.announce("health", name, "it has other GPUs than before, and inherits no fault")
        if repair is None or (repair.fault is None and record.maintenance is None):
            if repair:
                enter(pool, name, Step.RETURN)
            _test_as_new(this, name)
        elif repair.fault is not None:
            fresh = {"remedy": Action.TEST, "is_held": False, "trial": Trial("deep")}
            enter(pool, name, Step.DRAIN, urgency="when-idle", boot_id=record.boot_id, **fresh)
        return
    if repair is None or repair.boot_id == record.boot_id:
        return
    was_unknown = not repair.boot_id and record.booted_ms < repair.began_ms
    amend(pool, name, boot_id=record.boot_id)
    if was_unknown or repair.step in (Step.TEST, Step.PARTNER, Step.MAINTENANCE, Step.RETURN):
        return
    if repair.step in (Step.QUEUED, Step.DRAIN):
        # A machine that fell over and came back by itself has had its reboot, and still needs its test.
        if repair.remedy in (Action.RESET, Action.REBOOT):
            amend(pool, name, remedy=Action.TEST, is_held=False)
        return
    is_replaced = repair.step is Step.REPLACE
    exams.begin(pool, name, "deep" if is_replaced else repair.trial.depth)


def _hold_epidemics(this: Round) -> None:
    pool = this.pool
    epidemics = restraint.epidemics(pool.spec.health, this.managed_nodes, pool.repairs, pool.now_ms)
    for name, repair in list(pool.repairs.items()):
        # The others have recovered, so what is left is this node's own. A log line never ends like that.
        if repair.is_held and repair.cause not in epidemics and repair.fault and repair.fault.is_condition:
            amend(pool, name, is_held=False)
    for rule, names in epidemics.items():
        repairs = [pool.repairs[name] for name in names]
        # Once someone has looked into it, only further nodes are reason to hold again.
        if not any(one.step is Step.QUEUED and not (one.is_held or one.is_approved) for one in repairs):
            continue
        if not any(one.is_held for one in repairs):
            some = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
            pool.announce(
                "hold",
                rule,
                f"{len(names)} nodes show it at once ({some}), so a driver, a job, a switch or the check "
                f"is the likelier cause. No further node is drained or repaired for it; {_PROCEED}",
            )
        for name, repair in zip(names, repairs, strict=True):
            if not repair.is_approved:
                amend(pool, name, is_held=True)


def _admit(this: Round) -> None:
    pool = this.pool
    queued = [
        (name, one) for name, one in pool.repairs.items() if one.step is Step.QUEUED and name in this.seen
    ]
    most = restraint.most_drained(pool.spec.health, this.managed_nodes) if queued else 0
    for name, repair in sorted(
        queued, key=lambda pair: (pair[1].urgency != "now", pair[1].began_ms, pair[0])
    ):
        if is_over(this, name):
            pool.announce("recovered", name, f"{repair.cause} is over, and the node was never drained")
            save(pool, name, None)
        elif why := hindrance(this, name):
            amend(pool, name, note=why)
        elif repair.is_approved or restraint.count_drained(pool.repairs.values()) < most:
            _drain(pool, name)
        elif (why := f"the cap of {count_of(most, 'drained node')} is reached; {_PROCEED}") != repair.note:
            amend(pool, name, note=why)
            pool.announce("hold", name, f"it stays in service with {repair.cause}: {why}")


def is_over(this: Round, name: str) -> bool:
    """Only a monitor that sees can say so."""
    pool = this.pool
    fault, watch = pool.repairs[name].fault, pool.watches.get(name)
    if fault is None or not fault.is_condition or watch is None or not watch.has_spoken:
        return False
    if vigil.is_overdue(pool, watch):
        return False
    return fault.rule == NODE_LOST or not (watch.blind or watch.conditions)
