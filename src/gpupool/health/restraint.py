"""The limits on what is done to nodes without a person."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from gpupool.domain.health.repair import Repair, Step, Treatment
from gpupool.domain.health.rule import Action
from gpupool.domain.specs.health import Health
from gpupool.domain.units import HOUR_MS, MINUTE_MS

AT_ONCE_MS = 10 * MINUTE_MS
_FEWEST_TO_HOLD, _PERCENT_TO_HOLD = 3, 2


def most_drained(site: Health, nodes: int, is_fatal: bool) -> int:
    """A node with a fatal fault only swallows work, so little is saved by keeping it in service."""
    percent = site.max_fatal_percent if is_fatal else site.max_drained_percent
    return percent and max(1, nodes * percent // 100)


def count_drained(repairs: Iterable[Repair], only_fatal: bool) -> int:
    out = (one for one in repairs if one.fault is not None and one.step is not Step.QUEUED)
    return sum(one.urgency == "now" or not only_fatal for one in out)


def epidemics(site: Health, nodes: int, repairs: Mapping[str, Repair], now_ms: int) -> dict[str, list[str]]:
    """The rules that too many nodes show at once, with those nodes."""
    by_rule: defaultdict[str, list[str]] = defaultdict(list)
    for name, repair in repairs.items():
        if repair.fault is not None and (repair.is_held or now_ms - repair.began_ms < AT_ONCE_MS):
            by_rule[repair.fault.rule].append(name)
    many = site.hold_at or max(_FEWEST_TO_HOLD, nodes * _PERCENT_TO_HOLD // 100)
    return {rule: sorted(names) for rule, names in by_rule.items() if len(names) >= many}


def next_replacement_ms(site: Health, treatments: Iterable[Treatment], now_ms: int) -> int | None:
    """When the cap allows another. None is never."""
    if not (most := site.max_replacements_per_hour):
        return None
    times_ms = sorted(one.at_ms for one in treatments if one.remedy is Action.REPLACE)
    return now_ms if len(times_ms) < most else max(now_ms, times_ms[-most] + HOUR_MS)
