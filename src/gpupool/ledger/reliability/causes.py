"""GPU-hours and money lost, by cause. Each currency's total is rounded once, and the causes add up to it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from statistics import fmean
from typing import NamedTuple

from gpupool.domain.units import HOUR_MS
from gpupool.domain.views.reliability import CauseLoss, LostHours
from gpupool.ledger.figures import money
from gpupool.ledger.money.contracts import apportion
from gpupool.ledger.record.outages import Outage
from gpupool.ledger.reliability.fleet import FleetHistory
from gpupool.ledger.reliability.prices import Price
from gpupool.ledger.reliability.repairs import repair_hours

_PARTS_OF_A_CENT = 10**9


class _Cause(NamedTuple):
    name: str | None = None
    is_planned: bool = False


_Item = tuple[_Cause, bool]
"""With whether it is work done again."""


class Losses:
    def __init__(self, fleets: Sequence[FleetHistory]) -> None:
        self._knows_work = any(fleet.pool is not None for fleet in fleets)
        self._begun: defaultdict[_Cause, list[Outage]] = defaultdict(list)
        self._gpu_ms: defaultdict[_Item, Counter[Price | None]] = defaultdict(Counter)
        for fleet in fleets:
            for outage in filter(fleet.has_begun, fleet.outages):
                self._begun[_cause_of(outage)].append(outage)
            for waste in fleet.waste:
                self._gpu_ms[_cause_of(waste.outage), waste.is_redone].update(waste.gpu_ms)
        self.prices = {price for amounts in self._gpu_ms.values() for price in +amounts}
        """With None if some of the hours have none."""
        self._causes = {*self._begun, *(cause for cause, _ in self._gpu_ms)}
        self._cents = _cents(self._gpu_ms)

    def total(self, is_planned: bool) -> LostHours:
        return self._sum(cause for cause in self._causes if cause.is_planned == is_planned)

    def by_cause(self) -> list[CauseLoss]:
        rows = []
        for cause in self._causes:
            hours = repair_hours(begun := self._begun.get(cause, ()))
            rows.append(
                CauseLoss(
                    **vars(self._sum([cause])),
                    cause=cause.name,
                    is_planned=cause.is_planned,
                    outages=len(begun),
                    mttr_hours=fmean(hours) if hours else None,
                )
            )
        return sorted(
            rows,
            key=lambda one: (
                one.is_planned,
                -one.down_gpu_hours - (one.redone_gpu_hours or 0),
                one.cause or "",
            ),
        )

    def _sum(self, causes: Iterable[_Cause]) -> LostHours:
        gpu_ms: Counter[bool] = Counter()
        cents: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
        both: Counter[str] = Counter()
        unpriced_ms = 0
        for item in ((cause, is_redone) for cause in causes for is_redone in cents):
            amounts = self._gpu_ms.get(item, Counter())
            gpu_ms[item[1]] += amounts.total()
            unpriced_ms += amounts[None]
            cents[item[1]].update(self._cents.get(item, {}))
            both.update(self._cents.get(item, {}))
        return LostHours(
            down_gpu_hours=gpu_ms[False] / HOUR_MS,
            redone_gpu_hours=gpu_ms[True] / HOUR_MS if self._knows_work else None,
            down_cost=money(cents[False]),
            redone_cost=money(cents[True]),
            cost=money(both),
            unpriced_gpu_hours=unpriced_ms / HOUR_MS,
        )


def _cause_of(outage: Outage | None) -> _Cause:
    return _Cause(outage.cause, outage.is_planned) if outage else _Cause()


def _cents(gpu_ms: Mapping[_Item, Counter[Price | None]]) -> dict[_Item, dict[str, int]]:
    exact: defaultdict[str, Counter[_Item]] = defaultdict(Counter)
    for item, amounts in gpu_ms.items():
        for price, amount_ms in amounts.items():
            if price is not None:
                due = Fraction(price.per_gpu_hour) * 100 * amount_ms / HOUR_MS
                exact[price.currency][item] += round(due * _PARTS_OF_A_CENT)
    cents: defaultdict[_Item, dict[str, int]] = defaultdict(dict)
    for currency, parts in exact.items():
        whole = round(Fraction(parts.total(), _PARTS_OF_A_CENT))
        for item, share in (apportion(whole, parts) if whole else dict.fromkeys(parts, 0)).items():
            cents[item][currency] = share
    return cents
