"""Lets repairs drain their nodes as far as the caps and holds allow."""

from gpupool.control.pool import Pool
from gpupool.control.repair import faults
from gpupool.control.repair.round import Round, amend, save
from gpupool.domain.health.repair import Repair, Step
from gpupool.domain.units import count_of
from gpupool.health import restraint
from gpupool.policy.demand import BLOCK

PROCEED = "`gpupool node proceed` lets it go on"
_CLOSED = f"it takes no new work, and its repair is held, since many nodes show this fault; {PROCEED}"


def is_closed(repair: Repair) -> bool:
    """A hold spares its jobs and its hardware, but it would swallow whatever else came."""
    return repair.step is Step.QUEUED and repair.note == _CLOSED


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
                f"is the likelier cause. No further job is stopped and no node repaired for it; {PROCEED}",
            )
        for name, repair in zip(names, repairs, strict=True):
            amend(pool, name, is_held=not repair.is_approved)


def admit(this: Round) -> None:
    pool = this.pool
    queued = [
        (name, one) for name, one in pool.repairs.items() if one.step is Step.QUEUED and name in this.seen
    ]
    held = []
    for name, repair in sorted(queued, key=lambda pair: _turn(pool, *pair)):
        if faults.is_over(this, name):
            pool.announce("recovered", name, f"{repair.cause} is over, and the node was never drained")
            save(pool, name, None)
        elif hindrance(pool, name):
            held.append(name)
        elif repair.is_approved or (why := _cap_in_the_way(this, repair)) is None:
            faults.drain(pool, name)
        elif why != repair.note:
            amend(pool, name, note=why)
            pool.announce("hold", name, f"it stays in service with {repair.cause}: {why}")
    _close_held(this, held)


def _turn(pool: Pool, name: str, repair: Repair) -> tuple[bool, bool, bool, int, str]:
    """Where a cap has no room for all, fatal faults go first, and of those the ones under a guarantee."""
    is_fatal, space = repair.urgency == "now", pool.state.nodes.get(name)
    tenants = space.tenants if space and is_fatal else ()
    has_block = any(pool.state.holdings[one].demand.ask.priority == BLOCK for one in tenants)
    return not is_fatal, not is_closed(repair), not has_block, repair.began_ms, name


def _close_held(this: Round, names: list[str]) -> None:
    """With what is left of the cap on fatal faults, so that a wrong check cannot close the whole pool."""
    pool = this.pool
    room = _most_drained(this, is_fatal=True) - _count_drained(pool, is_fatal=True)
    for name in names:
        closes = room > 0 and pool.repairs[name].urgency == "now" and pool.spec.health.mode == "enforce"
        amend(pool, name, note=_CLOSED if closes else hindrance(pool, name))
        room -= closes


def _is_unweighed(repair: Repair) -> bool:
    is_untouched = repair.step in (Step.QUEUED, Step.DRAIN) and not repair.remedies
    return is_untouched and not (repair.is_held or repair.is_approved)


def _cap_in_the_way(this: Round, repair: Repair) -> str | None:
    is_fatal = repair.urgency == "now"
    most = _most_drained(this, is_fatal)
    if _count_drained(this.pool, is_fatal) < most:
        return None
    return f"the cap of {count_of(most, 'node')} out for {'fatal ' * is_fatal}faults is reached; {PROCEED}"


def _most_drained(this: Round, is_fatal: bool) -> int:
    return restraint.most_drained(this.pool.spec.health, this.managed_nodes, is_fatal)


def _count_drained(pool: Pool, is_fatal: bool) -> int:
    automatic = (one for name, one in pool.repairs.items() if pool.node_records[name].maintenance is None)
    return restraint.count_drained(automatic, is_fatal)
