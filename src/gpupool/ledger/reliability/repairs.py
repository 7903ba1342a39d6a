"""How long repairs take, and in which stage."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import get_args

from gpupool.domain.health.outage import Stage
from gpupool.domain.units import HOUR_MS
from gpupool.domain.views.reliability import RepairStage
from gpupool.ledger.record.outages import Outage

_UNKNOWN = "unknown"


def repair_hours(outages: Iterable[Outage]) -> list[float]:
    """Of those that are over."""
    return [(one.end_ms - one.start_ms) / HOUR_MS for one in outages if one.end_ms is not None]


def repair_stages(faults: Sequence[Outage]) -> list[RepairStage]:
    """Empty where no stage is known."""
    hours: defaultdict[str, list[float]] = defaultdict(list)
    for fault in faults:
        if fault.end_ms is not None:
            stage_ms: Counter[str] = Counter()
            for spell in fault.spells:
                stage_ms[spell.stage or _UNKNOWN] += spell.end_ms - spell.start_ms
            stage_ms[_UNKNOWN] += fault.end_ms - fault.start_ms - stage_ms.total()
            for stage, length_ms in (+stage_ms).items():
                hours[stage].append(length_ms / HOUR_MS)
    if hours.keys() <= {_UNKNOWN}:
        return []
    repairs = len(repair_hours(faults))
    return [
        RepairStage(stage=stage, repairs=len(own), mean_hours=sum(own) / repairs, median_hours=median(own))
        for stage in (*get_args(Stage), _UNKNOWN)
        if (own := hours.get(stage))
    ]
