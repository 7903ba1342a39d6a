"""Lets repairs drain their nodes as far as the caps and holds allow."""

from gpupool.control.pool import Pool
from gpupool.control.repair import faults
from gpupool.control.repair.round import Round, amend, save
from gpupool.domain.health.repair import Repair, Step
from gpupool.domain.units import count_of
from gpupool.health import restraint

PROCEED = "`gpupool node proceed` lets it go on"


def hindrance(pool: Pool, name: str) -> str | None:
    """Why no remedy may be applied."""
    repair = pool.repairs[name]
    if repair.is_approved or repair.fault is None:
        return None
    if repair.is_held:
        return f"held, since many nodes show this fault; {PROCEED}"
    return "held, since health is in observe mode" if pool.spec.health.mode == "observe" else None


def hold_epidemics(this: Round) -> None:
    pool = this.pool
    epidemics = restraint.epidemics(pool.spec.health, this.managed_nodes, pool.repairs, pool.now_ms)
    for name, repair in list(pool.repairs.items()):
        if repair.is_held and repair.fault and repair.fault.rule not in epidemics:
            # The others have recovered, so what is left is this node's own. A log line never ends like that.
            amend(pool, name, is_held=not repair.fault.is_condition and repair.fault.rule == repair.cause)
    for rule, names in epidemics.items():
        repairs = [pool.repairs[name] for name in names]
        # Once someone has looked into it, only further nodes are reason to hold again.
        if not any(map(_is_unweighed, repairs)):
            continue
        if not any(one.is_held for one in repairs):
            some = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
            pool.announce(
                "hold",
                rule,
                f"{len(names)} nodes show it at once ({some}), so a driver, a job, a switch or the check "
                f"is the likelier cause. No further node is drained or repaired for it; {PROCEED}",
            )
        for name, repair in zip(names, repairs, strict=True):
            amend(pool, name, is_held=not repair.is_approved)


def admit(this: Round) -> None:
    pool = this.pool
    queued = [
        (name, one) for name, one in pool.repairs.items() if one.step is Step.QUEUED and name in this.seen
    ]
    for name, repair in sorted(
        queued, key=lambda pair: (pair[1].urgency != "now", pair[1].began_ms, pair[0])
    ):
        if faults.is_over(this, name):
            pool.announce("recovered", name, f"{repair.cause} is over, and the node was never drained")
            save(pool, name, None)
        elif why := hindrance(pool, name):
            amend(pool, name, note=why)
        elif repair.is_approved or (why := _cap_in_the_way(this, repair)) is None:
            faults.drain(pool, name)
        elif why != repair.note:
            amend(pool, name, note=why)
            pool.announce("hold", name, f"it stays in service with {repair.cause}: {why}")


def _is_unweighed(repair: Repair) -> bool:
    is_untouched = repair.step in (Step.QUEUED, Step.DRAIN) and not repair.remedies
    return is_untouched and not (repair.is_held or repair.is_approved)


def _cap_in_the_way(this: Round, repair: Repair) -> str | None:
    pool, is_fatal = this.pool, repair.urgency == "now"
    automatic = (one for name, one in pool.repairs.items() if pool.node_records[name].maintenance is None)
    most = restraint.most_drained(pool.spec.health, this.managed_nodes, is_fatal)
    if restraint.count_drained(automatic, is_fatal) < most:
        return None
    return f"the cap of {count_of(most, 'node')} out for {'fatal ' * is_fatal}faults is reached; {PROCEED}"
