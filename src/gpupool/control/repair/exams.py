"""A node's acceptance: alone, then with a partner, and each failure twice before it is believed."""

from collections.abc import Iterable
from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.repair import evacuation, idle_nodes, sittings
from gpupool.control.repair.judging import judge
from gpupool.control.repair.round import Round, amend, ask_a_person, enter, new_repair, save
from gpupool.domain.health.acceptance import Depth, ExamResult, StageResult
from gpupool.domain.health.outage import NEW_NODE, ROUTINE_TEST
from gpupool.domain.health.repair import Exam, Fault, Repair, Step, Trial
from gpupool.domain.health.rule import Action
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.health import escalation
from gpupool.health.peers import slower_than_peers

_TRIES = 3
_PAUSE_MS = 10 * SECOND_MS
_PARTNER_IS_READY_WITHIN_MS = 5 * MINUTE_MS
_SPEEDS_STAND_MS = 30 * DAY_MS
_PARTNER_COMES_WITHIN_MS = HOUR_MS


def tester(pool: Pool) -> str | None:
    return pool.owner or pool.spec.health.tests.run_as


def begin(pool: Pool, name: str, depth: Depth) -> None:
    """Unless a line in the log, which came in between, calls for more than a test."""
    if (fault := pool.repairs[name].untreated) and fault.action is not Action.TEST:
        enter(pool, name, Step.DRAIN, fault=fault, remedy=fault.action)
        return
    enter(
        pool,
        name,
        Step.TEST,
        trial=Trial(depth),
        treated_with=None,
        untreated=None,
        awaits_test=False,
        boot_id=pool.record_of(name).boot_id,
    )


def follow(this: Round, name: str) -> None:
    repair = this.pool.repairs[name]
    if repair.exam is None:
        if this.has_come(repair.retry_ms or 0):
            _sit(this, name, repair)
    elif not repair.exam.is_called_off:
        _look(this, name, repair, repair.exam)


def escalate(pool: Pool, name: str, fault: Fault) -> None:
    """The fault is there although all was done that the node has had so far."""
    repair = pool.repairs[name]
    if pool.record_of(name).maintenance is not None:
        enter(pool, name, Step.RETURN, note=f"its test found {fault}")
        return
    if repair.fault is None:
        pool.save_node_record(replace(pool.record_of(name), news=fault))
        enter(pool, name, Step.PARTNER)
        return
    remedy = escalation.next_remedy(repair.remedy, fault)
    amend(pool, name, fault=fault)
    if remedy is None or repair.remedies >= escalation.MOST_REMEDIES:
        ask_a_person(pool, name, f"{fault}. It is still so after a {repair.remedy}")
    else:
        pool.announce(
            "fault", name, f"{fault}. It is still so after a {repair.remedy}, so it calls for a {remedy}"
        )
        enter(pool, name, Step.DRAIN, remedy=remedy)


def _sit(this: Round, name: str, repair: Repair) -> None:
    pool, user = this.pool, tester(this.pool)
    if user is None:
        _give_up(pool, name, "the pool's spec names no user for it under `health.tests.run_as`")
    elif not _is_prepared(this, name):
        # A new node may take any time to come up, and is of no use before it does.
        if repair.cause != NEW_NODE and this.has_come(repair.step_ms + pool.spec.health.reboot_timeout_ms):
            _give_up(pool, name, f"the node takes no jobs: {this.seen[name].reason or this.seen[name].state}")
    elif not repair.trial.is_alone_sound:
        sittings.start(pool, (name,), user)
    elif partner := _partner(this, name, repair):
        sittings.start(pool, (name, partner), user)


def _is_prepared(this: Round, name: str) -> bool:
    is_kept = not this.pool.is_on_cluster or this.observation.obeyed.get(name) == "keep"
    return is_kept and this.is_up(name) and evacuation.is_empty(this.pool, name)


def _partner(this: Round, name: str, repair: Repair) -> str | None:
    pool, trial = this.pool, repair.trial
    lent = pool.repairs.get(trial.partner or "")
    if (
        trial.partner
        and lent
        and lent.step is Step.PARTNER
        and lent.fault is None
        and trial.partner in this.seen
    ):
        if _is_prepared(this, trial.partner):
            return trial.partner
        if this.has_come(lent.step_ms + _PARTNER_IS_READY_WITHIN_MS):
            _add_stages(pool, name, [StageResult("pair", "not-run", f"{trial.partner} did not get ready")])
            _do_without_partner(this, name, amend(pool, name, trial=replace(trial, partner=None)))
    elif partner := idle_nodes.partner_for(pool, name, trial.failed_with, repair.doubted_partners):
        save(pool, partner, new_repair(pool, ROUTINE_TEST, Step.PARTNER, Action.TEST, "when-idle"))
        amend(pool, name, trial=replace(trial, partner=partner))
    else:
        _add_stages(pool, name, [StageResult("pair", "not-run", "no other node was idle")])
        _do_without_partner(this, name, repair)
    return None


def _do_without_partner(this: Round, name: str, repair: Repair) -> None:
    if not (failed_with := repair.trial.failed_with):
        _pass(this, name)
    elif this.has_come(repair.step_ms + _PARTNER_COMES_WITHIN_MS):
        why = f"an all-reduce with {failed_with[0]} failed, and no idle node can tell whose fault it is"
        _give_up(this.pool, name, why)


def _look(this: Round, name: str, repair: Repair, exam: Exam) -> None:
    pool, partner = this.pool, this.pool.repairs.get(exam.nodes[-1])
    if len(exam.nodes) > 1 and (partner is None or partner.step is not Step.PARTNER):
        _again(pool, name, trial=replace(repair.trial, partner=None))
    elif (found := sittings.result(this, name, exam)) is None:
        return
    elif isinstance(found, str) or not found.is_conclusive:
        why = found if isinstance(found, str) else next((one.detail for one in found.stages), "no stage ran")
        if repair.tries + 1 < _TRIES and repair.cause != ROUTINE_TEST:
            _again(
                pool,
                name,
                tries=repair.tries + 1,
                retry_ms=pool.now_ms + _PAUSE_MS,
                note=f"the test could not run: {why}",
            )
        else:
            _give_up(pool, name, why)
    elif len(exam.nodes) > 1:
        _take_pair(this, name, repair, found)
    else:
        _take_alone(this, name, repair, found)


def _again(pool: Pool, name: str, **changes: object) -> None:
    enter(pool, name, Step.TEST, **changes)


def _take_alone(this: Round, name: str, repair: Repair, found: ExamResult) -> None:
    pool, kind = this.pool, this.pool.nodes[name].gpu_type
    since_ms = pool.now_ms - _SPEEDS_STAND_MS
    records = (
        one for one in pool.node_records.values() if (one.tested_ms or 0) > since_ms and one.name != name
    )
    peers = [
        one.speeds for one in records if one.name in pool.nodes and pool.nodes[one.name].gpu_type == kind
    ]
    stages = list(found.stages)
    if slow := slower_than_peers(found.speeds, peers):
        stages.append(StageResult("peers", "failed", "; ".join(one.subject for one in slow), tuple(slow)))
    record = replace(pool.record_of(name), stages=tuple(stages), tested_ms=pool.now_ms, speeds=found.speeds)
    pool.save_node_record(record)
    if faults := _faults_in(pool, name, stages):
        _fail(this, name, faults[0])
    elif repair.trial.depth != "quick" and any(
        one.name == "all-reduce" and one.result == "passed" for one in stages
    ):
        _again(pool, name, trial=replace(repair.trial, is_alone_sound=True))
    else:
        _pass(this, name)


def _take_pair(this: Round, name: str, repair: Repair, found: ExamResult) -> None:
    """A pair that fails names no culprit. A second partner does."""
    pool, trial = this.pool, repair.trial
    _add_stages(pool, name, list(found.stages))
    if faults := _faults_in(pool, name, found.stages):
        amend(pool, name, doubted_partners=(*repair.doubted_partners, trial.partner or ""))
    if faults and trial.failed_with:
        escalate(pool, name, faults[0])
    elif faults:
        _again(
            pool,
            name,
            trial=replace(trial, partner=None, failed_with=(trial.partner or "",), pair_fault=faults[0]),
        )
    elif trial.failed_with and not all(one.result == "passed" for one in found.stages):
        _give_up(pool, name, f"an all-reduce with {trial.failed_with[0]} failed, and could not be repeated")
    else:
        for other in (one for one in trial.failed_with if one in pool.nodes and trial.pair_fault):
            pool.save_node_record(
                replace(pool.record_of(other), news=pool.record_of(other).news or trial.pair_fault)
            )
            this.due.append(pool.now_ms)
        _pass(this, name)


def _faults_in(pool: Pool, name: str, stages: Iterable[StageResult]) -> list[Fault]:
    waived = pool.record_of(name).waived
    return judge(pool, (one for stage in stages for one in stage.sightings if one.rule not in waived)).faults


def _add_stages(pool: Pool, name: str, stages: list[StageResult]) -> None:
    record, names = pool.record_of(name), {one.name for one in stages}
    pool.save_node_record(
        replace(record, stages=(*(one for one in record.stages if one.name not in names), *stages))
    )


def _fail(this: Round, name: str, fault: Fault) -> None:
    pool, repair = this.pool, this.pool.repairs[name]
    watch, grace_ends_ms = (
        pool.watches.get(name),
        pool.record_of(name).booted_ms + pool.spec.health.boot_grace_ms,
    )
    fault = replace(
        fault, is_condition=bool(watch and any(one.rule == fault.rule for one in watch.conditions))
    )
    if repair.trial.failures and pool.now_ms >= grace_ends_ms:
        escalate(pool, name, fault)
        this.due.append(pool.now_ms)
        return
    pool.announce("repair", name, f"its test found {fault}. It is run again")
    trial = replace(repair.trial, failures=1, is_alone_sound=False)
    _again(pool, name, trial=trial, retry_ms=max(grace_ends_ms, pool.now_ms + _PAUSE_MS))


def _pass(this: Round, name: str) -> None:
    pool = this.pool
    if (watch := pool.watches.get(name)) and watch.conditions:
        _fail(this, name, watch.conditions[0])
        return
    stages = pool.record_of(name).stages
    passed = ", ".join(one.name for one in stages if one.result == "passed")
    skipped = ", ".join(one.name for one in stages if one.result == "not-run")
    note = f"tests passed: {passed}{skipped and f'; not run: {skipped}'}"
    enter(pool, name, Step.RETURN, note=note if passed else f"no test was run: {stages[0].detail}")


def _give_up(pool: Pool, name: str, why: str) -> None:
    """It proves nothing either way. A node stays out if it has a fault, or was built and never passed."""
    record, repair = pool.record_of(name), pool.repairs[name]
    pool.save_node_record(
        replace(record, stages=(StageResult("test", "not-run", why),), tested_ms=pool.now_ms)
    )
    if repair.fault is None and not (pool.groundwork and repair.cause == NEW_NODE):
        enter(pool, name, Step.RETURN, note=f"its test could not run: {why}")
    else:
        amend(pool, name, awaits_test=True)
        cure = f"`gpupool node resume {name}` returns it untested"
        ask_a_person(pool, name, f"its test could not run: {why}. {cure}", pool.now_ms + HOUR_MS)
