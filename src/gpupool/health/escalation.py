"""Which remedy is next, given what was tried on the same hardware."""

from collections.abc import Collection, Iterable

from gpupool.domain.health.outage import PLANNED_CAUSES
from gpupool.domain.health.repair import BY_NAME, NODE_LOST, Fault, Treatment
from gpupool.domain.health.rule import Action
from gpupool.domain.health.rules import SCRIPT_PREFIX
from gpupool.domain.units import WEEK_MS

MEMORY_MS = WEEK_MS
MOST_REPAIRS = 5
MOST_REMEDIES = 6
"""In one repair."""

_STRONGER = {Action.TEST: Action.REBOOT, Action.RESET: Action.REBOOT}
# Memory that heals itself does so again and again, and a node can be lost to a network.
_MAY_RECUR = {NODE_LOST, "xid-48", "xid-63", "xid-160", "xid-171", "memory-repair-pending"}
_OF_SOFTWARE = {"disk-full", "driver-unusable"}
# A power limit, another PyTorch, a floor that does not suit the site or a bad partner would look the same.
_ONLY_COMPARED = {"gpu-slow", "all-reduce-slow"}


def history_of(hardware: Collection[str], treatments: Iterable[Treatment], now_ms: int) -> list[Treatment]:
    """Oldest first. It follows the GPUs to another name, and ends when one of them is exchanged."""
    own = set(hardware)
    found = [
        one
        for one in sorted(treatments, key=lambda one: one.at_ms)
        if now_ms - one.at_ms < MEMORY_MS and (own >= set(one.hardware) or own <= set(one.hardware))
    ]
    replaced = [at for at, one in enumerate(found) if one.remedy is Action.REPLACE]
    # A name alone cannot tell the machine from its replacement.
    return found[replaced[-1] + 1 :] if replaced and any(one.startswith(BY_NAME) for one in own) else found


def first_remedy(fault: Fault, history: list[Treatment]) -> tuple[Action, str]:
    """With the reason, where it is stronger than the rule's."""
    if not _is_of_hardware(fault.rule):
        return fault.action, ""
    mended = (one for one in history if one.remedy is not Action.TEST and _is_of_hardware(one.rule))
    is_proven = fault.action is not Action.TEST
    if is_proven and len({one.repair_id for one in mended}) >= MOST_REPAIRS - 1:
        return Action.REPLACE, f"it is this hardware's fault number {MOST_REPAIRS} in a week"
    tried = [one.remedy for one in history if one.rule == fault.rule]
    if not tried or fault.rule in _MAY_RECUR:
        return fault.action, ""
    remedy = stronger_of(
        fault.action, _STRONGER.get(tried[-1], Action.REPLACE if is_proven else Action.REBOOT)
    )
    return remedy, f"it is back after a {tried[-1]}" if remedy is not fault.action else ""


def next_remedy(tried: Action, fault: Fault) -> Action | None:
    """For a fault that has outlasted a remedy. None if only a person can help."""
    if fault.action.rank > tried.rank:
        return fault.action
    if not _is_of_hardware(fault.rule):
        return None
    return _STRONGER.get(tried, None if fault.rule in _ONLY_COMPARED else Action.REPLACE)


def stronger_of(one: Action, other: Action) -> Action:
    return max(one, other, key=lambda action: action.rank)


def _is_of_hardware(rule: str) -> bool:
    """What a site's script finds is unknown here, so it never gets more than the site's own rule says."""
    return not (rule in _OF_SOFTWARE or rule in PLANNED_CAUSES or rule.startswith(SCRIPT_PREFIX))
