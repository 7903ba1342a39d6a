"""The part of a pool's policy that charges depend on, today and in the months that have closed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from gpupool.domain.instants import parse_instant_ms
from gpupool.domain.units import DAY_MS
from gpupool.ledger.money.contracts import Contract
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

    def cents(self, period: Period) -> Counter[str]:
        """All that is due, by currency."""
        due: Counter[str] = Counter()
        for contract in self.within(period).contracts:
            if contract.price_per_gpu_hour is not None:
                due[contract.currency] += contract.cents(*period)
        for cost in self.costs:
            due[cost.currency] += cost.cents(*period, self.zone)
        return due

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
        for name, month in self.months(self.opened_ms(begins_ms), now_ms).items():
            if (
                month.end_ms <= now_ms
                and not self.is_closed(month.start_ms)
                and self.today.has_charges(month)
            ):
                yield ClosedMonth(*month, name, self.today.within(month))

    def opened_ms(self, begins_ms: int) -> int:
        """The start of the first month with a record or a commitment. No other costs accrue before it."""
        starts = [one.start_ms for one in self.today.contracts] + [one.start_ms for one in self.closed]
        first_ms = min([begins_ms, *starts])
        return next(iter(self.months(first_ms, first_ms + 1).values())).start_ms

    def months(self, start_ms: int, end_ms: int) -> dict[str, Period]:
        """Those that the period touches. After a change of time zone, open months give way to closed ones."""
        zone, closed = self.today.zone, {one.month: one for one in self.closed}
        found = {}
        for first_ms, last_ms in months(start_ms - 2 * DAY_MS, end_ms + 2 * DAY_MS, zone):
            before, name, after = (month_of(at_ms, zone) for at_ms in (first_ms - 1, first_ms, last_ms))
            month = Period(
                closed[before].end_ms if before in closed else first_ms,
                closed[after].start_ms if after in closed else last_ms,
            )
            month = closed[name].period if name in closed else month
            if month.start_ms < end_ms and start_ms < month.end_ms:
                found[name] = month
        return found


def cost_centers_after(before: Mapping[str, str], teams: Mapping[str, str | None]) -> dict[str, str]:
    """A team that was renamed or removed keeps its last cost center, since its runs keep its name."""
    return {team: center for team, center in {**before, **teams}.items() if center}


def terms_of(pool: "PoolSpec", cost_centers: Mapping[str, str] | None = None) -> Terms:
    """`cost_centers` are those of the policies before it."""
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
        cost_centers_after(cost_centers or {}, {name: team.cost_center for name, team in pool.teams.items()}),
    )
