"""Nodes that are new, have other hardware, or have booted, whoever brought it about."""

from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.repair import exams
from gpupool.control.repair.round import Round, amend, enter, new_repair, save
from gpupool.domain.health.outage import NEW_NODE, ROUTINE_TEST
from gpupool.domain.health.repair import NodeRecord, Repair, Step, Trial
from gpupool.domain.health.rule import Action


def note_arrivals(this: Round) -> None:
    """Those that a pool finds when it is founded are in service already, unless it has built them."""
    pool = this.pool
    new = this.seen.keys() - pool.nodes.keys() if pool.is_on_cluster else set()
    if new and (pool.groundwork or (pool.nodes and any(one.boot_id for one in pool.node_records.values()))):
        for name in sorted(new - pool.repairs.keys() - this.observation.rebooting_nodes):
            _test_as_new(this, name)


def note(this: Round, record: NodeRecord) -> None:
    """What is reported from here on is of the new."""
    if record.is_new_hardware:
        _note_hardware(this, record)
    elif record.repair is not None and record.repair.boot_id != record.boot_id:
        _note_boot(this.pool, record, record.repair)


def _note_hardware(this: Round, record: NodeRecord) -> None:
    pool, name, repair = this.pool, record.name, record.repair
    pool.save_node_record(replace(record, is_new_hardware=False))
    pool.announce("health", name, "it has other GPUs than before, and inherits no fault")
    if repair is None:
        _test_as_new(this, name)
    elif repair.remedy is Action.NONE and record.maintenance is not None:
        return
    elif repair.remedy is Action.NONE or repair.cause == ROUTINE_TEST or repair.step is Step.RETURN:
        enter(pool, name, Step.RETURN)
        _test_as_new(this, name)
    else:
        fresh = {"remedy": Action.TEST, "is_held": False, "untreated": None, "trial": Trial("deep")}
        enter(pool, name, Step.DRAIN, urgency="when-idle", boot_id=record.boot_id, **fresh)


def _note_boot(pool: Pool, record: NodeRecord, repair: Repair) -> None:
    name = record.name
    amend(pool, name, boot_id=record.boot_id)
    if not repair.boot_id and record.booted_ms < repair.began_ms:
        return  # Its monitor has only now spoken.
    must_go = repair.untreated is not None and repair.untreated.action is Action.REPLACE
    if not must_go or repair.treated_with is Action.REPLACE:
        amend(pool, name, untreated=None)
    if repair.step in (Step.REBOOT, Step.REPLACE) and not repair.is_asked:
        pool.announce("repair", name, "rebooted, which its provider has yet to confirm")
    if repair.step in (Step.RESET, Step.REBOOT, Step.REPLACE, Step.WAIT):
        exams.begin(pool, name, "deep" if repair.step is Step.REPLACE else repair.trial.depth)
    elif repair.step in (Step.QUEUED, Step.DRAIN):
        was_only_late = repair.treated_with is Action.REBOOT and not must_go
        # A machine that fell over and came back by itself has had its reboot, and still needs its test.
        if repair.remedy in (Action.RESET, Action.REBOOT) or (
            was_only_late and repair.remedy is Action.REPLACE
        ):
            urgency = "when-idle" if repair.step is Step.QUEUED else repair.urgency
            amend(pool, name, remedy=Action.TEST, is_held=False, urgency=urgency)


def _test_as_new(this: Round, name: str) -> None:
    pool, site = this.pool, this.pool.spec.health
    if site.mode == "enforce" and site.tests.new_nodes and exams.tester(pool) and this.seen[name].is_managed:
        repair = new_repair(pool, NEW_NODE, Step.DRAIN, Action.TEST, "when-idle", pool.repairs.get(name))
        save(pool, name, replace(repair, trial=Trial(site.tests.new_depth)))
