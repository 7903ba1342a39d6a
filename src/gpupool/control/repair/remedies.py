"""Resets, reboots and replacements, through the provider. Where it has none, a person is asked."""

from functools import partial

from gpupool.control.pool import Pool
from gpupool.control.repair import exams, holding, soperator, vigil
from gpupool.control.repair.round import Round, amend, ask_a_person, enter
from gpupool.control.repair.watch import Watch
from gpupool.domain.errors import PoolError, Unavailable
from gpupool.domain.health.repair import Repair, Step, Treatment
from gpupool.domain.health.rule import Action
from gpupool.domain.units import DAY_MS, HOUR_MS, SECOND_MS, count_of, format_duration
from gpupool.health import escalation, restraint
from gpupool.providers.protocol import Remedy, Request

_TRIES = 3
_PAUSE_MS = 20 * SECOND_MS
_REPLACEMENT_IS_LATE_MS = DAY_MS
_REMEDIES: dict[Action, Remedy] = {Action.RESET: "reset", Action.REBOOT: "reboot", Action.REPLACE: "replace"}


def begin(this: Round, name: str) -> None:
    """For a node that is empty."""
    pool, repair = this.pool, this.pool.repairs[name]
    if repair.remedy is Action.TEST:
        if repair.fault:
            _note_treatment(pool, name, repair)
        exams.begin(pool, name, repair.trial.depth)
        return
    provider = this.find_provider()
    if repair.remedy is Action.REPLACE and soperator.runs_cluster(pool):
        provider = None
    if repair.remedy is Action.RESET and not (provider and provider.offers("reset", name)):
        repair = amend(pool, name, remedy=Action.REBOOT)
    if not (provider and provider.offers(_REMEDIES[repair.remedy], name)):
        _note_treatment(pool, name, repair)
        deed = "repaired or replaced" if repair.remedy is Action.REPLACE else "rebooted"
        why = f"it must be {deed}, and the pool has no provider for that"
        if soperator.runs_cluster(pool):
            why = f"it must be {deed}. {soperator.how_to_hand_over(name, repair.remedy)}"
        why += ". It is tested when it has booted again"
        ask_a_person(pool, name, why, pool.now_ms + HOUR_MS)
    elif repair.remedy is not Action.REPLACE or _may_replace(this, name):
        _note_treatment(pool, name, repair)
        enter(pool, name, Step(repair.remedy), boot_id=pool.record_of(name).boot_id)
        if repair.remedy is Action.REPLACE:
            amend(pool, name, was_replaced=True, may_replace=False)


def follow(this: Round, name: str) -> None:
    """A reboot or a replacement ends when the node's monitor speaks of a new boot."""
    pool, repair = this.pool, this.pool.repairs[name]
    if not repair.is_asked:
        if this.has_come(repair.retry_ms or 0) and _has_listened(this, name):
            _ask(this, name, repair)
    elif repair.step is Step.REBOOT:
        _await_boot(this, name, repair)
    elif repair.told != (why := "its replacement has not come for a day") and this.has_come(
        repair.step_ms + _REPLACEMENT_IS_LATE_MS
    ):
        pool.announce("needs-person", name, why)
        amend(pool, name, told=why)


def _await_boot(this: Round, name: str, repair: Repair) -> None:
    pool, cluster, timeout_ms = this.pool, this.engine.cluster, this.pool.spec.health.reboot_timeout_ms
    if not this.has_come(max(repair.step_ms, this.listening_since_ms) + timeout_ms):
        return
    key, lasted = f"{repair.id}-{repair.step_ms}-probe", format_duration(timeout_ms)
    answer = this.errands.outcome(key, lambda: "answers" if cluster and cluster.answers(name) else "")
    if answer == "":
        pool.announce("fault", name, f"it is not back {lasted} after its reboot")
        enter(pool, name, Step.DRAIN, remedy=Action.REPLACE)
    elif answer is not None:
        ask_a_person(
            pool, name, f"it answers, but {lasted} after its reboot its agent has not reported a new boot"
        )


def _has_listened(this: Round, name: str) -> bool:
    """A request from before a crash may have worked. A second reboot would then end the node's test."""
    pool = this.pool
    if not pool.record_of(name).boot_id:
        return True
    watch = pool.watches.setdefault(name, Watch(pool.now_ms))
    return watch.has_spoken or this.has_come(vigil.overdue_at_ms(pool, watch))


def _ask(this: Round, name: str, repair: Repair) -> None:
    pool, provider, fault = this.pool, this.find_provider(), repair.fault
    if provider is None or (repair.remedy is Action.REPLACE and soperator.runs_cluster(pool)):
        enter(pool, name, Step.DRAIN)
        return
    key, why = f"{repair.id}-{repair.remedies}", str(fault or "an admin asked for it")
    request = Request(
        _REMEDIES[repair.remedy],
        name,
        key,
        why,
        fault.evidence if fault else (),
        pool.record_of(name).hardware,
        fault.rule if fault else "",
    )
    outcome = this.errands.outcome(f"{key}-{repair.step_ms}-{repair.tries}", partial(provider.apply, request))
    if isinstance(outcome, PoolError):
        _note_refusal(pool, name, repair, outcome)
    elif isinstance(outcome, str) and repair.step is Step.RESET:
        pool.announce("repair", name, outcome)
        if repair.untreated and repair.untreated.action.rank <= Action.RESET.rank:
            amend(pool, name, untreated=None)
        exams.begin(pool, name, repair.trial.depth)
    elif isinstance(outcome, str):
        pool.announce("repair", name, outcome)
        amend(pool, name, is_asked=True, step_ms=pool.now_ms, note="")


def _note_refusal(pool: Pool, name: str, repair: Repair, error: PoolError) -> None:
    why = f"its {repair.remedy} failed: {error.message}"
    if repair.step is Step.RESET:
        pool.announce("repair", name, why)
        enter(pool, name, Step.DRAIN, remedy=Action.REBOOT)
    elif isinstance(error, Unavailable) and repair.tries + 1 < _TRIES:
        amend(pool, name, tries=repair.tries + 1, retry_ms=pool.now_ms + _PAUSE_MS, note=why)
    else:
        # A controller that cannot be reached says nothing about the machine, so nothing stronger is tried.
        ask_a_person(pool, name, why, pool.now_ms + HOUR_MS)


def _may_replace(this: Round, name: str) -> bool:
    pool, repair, site = this.pool, this.pool.repairs[name], this.pool.spec.health
    if repair.may_replace or repair.treated_with is Action.REPLACE:
        return True
    if repair.was_replaced or pool.record_of(name).maintenance is not None:
        why = (
            "it was replaced already, so the cause may lie elsewhere"
            if repair.was_replaced
            else "an admin has drained it"
        )
        ask_a_person(pool, name, f"it is not replaced: {why}; {holding.PROCEED}")
        return False
    at_ms = restraint.next_replacement_ms(site, pool.treatments.values(), pool.now_ms)
    if at_ms is not None and this.has_come(at_ms):
        return True
    cap = count_of(site.max_replacements_per_hour, "replacement")
    why = f"the cap of {cap} an hour is reached; {holding.PROCEED}"
    if repair.note != why:
        pool.announce("hold", name, f"it is not replaced yet: {why}")
        amend(pool, name, note=why)
    return False


def _note_treatment(pool: Pool, name: str, repair: Repair) -> None:
    """Asking again for what was refused is no further remedy."""
    if repair.treated_with is repair.remedy:
        return
    repair = amend(pool, name, remedies=repair.remedies + 1, treated_with=repair.remedy)
    rule, hardware = repair.fault.rule if repair.fault else repair.cause, pool.record_of(name).identity
    treatment = Treatment(
        f"{repair.id}-{repair.remedies}", repair.id, name, hardware, rule, repair.remedy, pool.now_ms
    )
    pool.save_treatment(treatment, escalation.MEMORY_MS)
