"""The part of a pool's policy that charges depend on, today and in the months that have closed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from gpupool.domain.instants import parse_instant_ms
from gpupool.ledger.contracts import Contract
from gpupool.ledger.periods import Period, cut, month_of, months

if TYPE_CHECKING:
    from gpupool.domain.specs.pool import PoolSpec


@dataclass(frozen=True, slots=True)
class MonthlyCost:
    name: str
    per_month: Decimal
    currency: str

    def cents(self, start_ms: int, end_ms: int, zone: ZoneInfo) -> int:
        """In each month a difference of running totals, so that the parts of a month add up to it."""
        due = 0
        for first_ms, last_ms in months(start_ms, end_ms, zone):
            rate = Fraction(self.per_month) * 100 / (last_ms - first_ms)
            before, through = max(start_ms, first_ms) - first_ms, min(end_ms, last_ms) - first_ms
            due += round(rate * through) - round(rate * before)
        return due


@dataclass(frozen=True, slots=True)
class Terms:
    timezone: str = "UTC"
    contracts: tuple[Contract, ...] = ()
    """Oldest first, the order in which GPUs fill them."""
    costs: tuple[MonthlyCost, ...] = ()
    cost_centers: dict[str, str] = field(default_factory=dict)
    """By team."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def has_charges(self, period: Period) -> bool:
        priced = (contract for contract in self.contracts if contract.price_per_gpu_hour is not None)
        return bool(self.costs) or any(contract.gpu_ms(*period) for contract in priced)

    def within(self, period: Period) -> "Terms":
        contracts = tuple(contract for contract in self.contracts if contract.gpu_ms(*period))
        return Terms(self.timezone, contracts, self.costs, self.cost_centers)


@dataclass(frozen=True, slots=True)
class ClosedMonth:
    start_ms: int
    end_ms: int
    month: str
    terms: Terms

    @property
    def period(self) -> Period:
        return Period(self.start_ms, self.end_ms)


@dataclass(frozen=True, slots=True)
class Tariff:
    today: Terms = field(default_factory=Terms)
    closed: tuple[ClosedMonth, ...] = ()

    def at(self, at_ms: int) -> Terms:
        return next((one.terms for one in self.closed if one.start_ms <= at_ms < one.end_ms), self.today)

    def is_closed(self, at_ms: int) -> bool:
        return any(one.start_ms <= at_ms < one.end_ms for one in self.closed)

    def cut(self, start_ms: int, end_ms: int, at: Sequence[Period] = ()) -> list[Period]:
        """Into parts that each have one set of terms."""
        return cut(start_ms, end_ms, [*at, *(one.period for one in self.closed)])

    def due_to_close(self, begins_ms: int, now_ms: int) -> Iterator[ClosedMonth]:
        """Months that are over and have charges. One without any waits for its prices to be written."""
        today = self.today
        first_ms = min([begins_ms, *(contract.start_ms for contract in today.contracts)])
        for month in months(first_ms, now_ms, today.zone):
            # After a change of time zone, some hours of it may have closed with its neighbour.
            for part in self.cut(*month) if month.end_ms <= now_ms else ():
                if not self.is_closed(part.start_ms) and today.has_charges(part):
                    yield ClosedMonth(*part, month_of(month.start_ms, today.zone), today.within(part))


def terms_of(pool: "PoolSpec") -> Terms:
    zone = pool.zone
    contracts = [
        Contract(
            name,
            one.gpus,
            one.gpu_type,
            parse_instant_ms(one.start, zone),
            parse_instant_ms(one.end, zone),
            one.price_per_gpu_hour,
            one.currency,
            None if one.notice_by is None else parse_instant_ms(one.notice_by, zone),
            *(one.provider, one.region, one.exchangeable, one.resizable, one.at_end),
        )
        for name, one in pool.commitments.items()
    ]
    return Terms(
        pool.timezone,
        tuple(sorted(contracts, key=lambda contract: (contract.start_ms, contract.name))),
        tuple(MonthlyCost(name, one.per_month, one.currency) for name, one in sorted(pool.costs.items())),
        {name: team.cost_center for name, team in pool.teams.items() if team.cost_center},
    )
