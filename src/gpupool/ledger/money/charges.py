"""From sheets to who pays what. Whatever is due is handed out whole, so no cent is lost or made."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from gpupool.ledger.hours.lines import Bucket, Line
from gpupool.ledger.hours.sheet import Amounts, Sheet
from gpupool.ledger.money.contracts import Contract, apportion
from gpupool.ledger.money.terms import Terms
from gpupool.ledger.periods import Period

CHARGED = (Bucket.USED, Bucket.STANDBY)

Keys = tuple[str | None, ...]


@dataclass(slots=True)
class Charge:
    used: list[Amounts] = field(default_factory=list)
    standby_ms: int = 0
    cents: int = 0
    overhead_cents: int = 0
    """The part of `cents` that was spread."""


@dataclass(slots=True)
class Use:
    """Of one commitment, by bucket."""

    gpu_ms: Counter[Bucket] = field(default_factory=Counter)
    cents: Counter[Bucket] = field(default_factory=Counter)
    versions: list[Contract] = field(default_factory=list)
    """Its terms in each part of the period."""


class Spread(NamedTuple):
    """A month's overhead, as it fell on the charged hours of one commitment, or with None on all."""

    commitment: str | None
    currency: str
    cents_per_gpu_ms: Fraction


class Bill:
    """A currency of None stands for hours that have no price."""

    def __init__(self) -> None:
        self.charges: defaultdict[tuple[Keys, str | None], Charge] = defaultdict(Charge)
        self.gpu_ms: Counter[tuple[Bucket, str | None]] = Counter()
        self.item_cents: Counter[tuple[str, str]] = Counter()
        """The overhead, by bucket or other cost."""
        self.overhead_cents: Counter[str] = Counter()
        """What of it is in no charge."""
        self.contract_cents: Counter[str] = Counter()
        self.total_cents: Counter[str] = Counter()
        self.unheld = Amounts()

    def add_month(
        self,
        parts: Iterable[tuple[Period, Terms, Sheet, Callable[[Line], Keys]]],
        uses: defaultdict[tuple[str, str], Use],
        spreads: bool,
    ) -> list[Spread]:
        """Overhead is spread within a pool's month, so a year's charges are the sum of its months'."""
        overhead: Counter[tuple[str | None, str]] = Counter()
        charged_ms: defaultdict[str | None, Counter[Keys]] = defaultdict(Counter)
        for period, terms, sheet, keys_of in parts:
            hours = self._add_hours(sheet, terms, keys_of)
            for commitment, buckets in hours.items():
                for bucket in CHARGED:
                    charged_ms[commitment].update(buckets.get(bucket, ()))
                    charged_ms[None].update(buckets.get(bucket, ()))
            for contract in terms.within(period).contracts:
                use = uses[contract.name, contract.currency]
                overhead[contract.name, contract.currency] += self._add_contract(
                    contract, period, hours[contract.name], use
                )
            for cost in terms.costs:
                cents = cost.cents(*period, terms.zone)
                overhead[None, cost.currency] += cents
                self.item_cents[cost.name, cost.currency] += cents
                self.total_cents[cost.currency] += cents
        spread = []
        for (name, currency), cents in overhead.items():
            over = name if charged_ms[name] else None
            if spreads and cents and (weights := charged_ms[over]):
                spread.append(Spread(over, currency, Fraction(cents, weights.total())))
                for keys, share in apportion(cents, weights).items():
                    self.charges[keys, currency].cents += share
                    self.charges[keys, currency].overhead_cents += share
            else:
                self.overhead_cents[currency] += cents
        return spread

    def _add_hours(
        self, sheet: Sheet, terms: Terms, keys_of: Callable[[Line], Keys]
    ) -> defaultdict[str, defaultdict[Bucket, Counter[Keys]]]:
        """Returns them by commitment, bucket and keys."""
        priced = {one.name: one.currency for one in terms.contracts if one.price_per_gpu_hour is not None}
        hours: defaultdict[str, defaultdict[Bucket, Counter[Keys]]] = defaultdict(
            lambda: defaultdict(Counter)
        )
        for line, amounts in sheet.items():
            currency, keys = priced.get(line.commitment), keys_of(line) if line.bucket in CHARGED else ()
            if line.bucket is Bucket.USED:
                self.charges[keys, currency].used.append(amounts)
            elif line.bucket is Bucket.STANDBY:
                self.charges[keys, currency].standby_ms += amounts.gpu_ms
            else:
                self.unheld = self.unheld.plus(amounts)
            if amounts.gpu_ms:
                self.gpu_ms[line.bucket, currency] += amounts.gpu_ms
                hours[line.commitment][line.bucket][keys] += amounts.gpu_ms
        return hours

    def _add_contract(
        self, contract: Contract, period: Period, hours: dict[Bucket, Counter[Keys]], use: Use
    ) -> int:
        """By bucket first, so that the keys never change what unused hours cost. Returns the overhead."""
        by_bucket = {bucket: by_keys.total() for bucket, by_keys in hours.items()}
        use.gpu_ms.update(by_bucket)
        use.versions.append(contract)
        if contract.price_per_gpu_hour is None:
            return 0
        due, currency, overhead = contract.cents(*period), contract.currency, 0
        self.contract_cents[currency] += due
        self.total_cents[currency] += due
        for bucket, cents in apportion(due, by_bucket).items():
            use.cents[bucket] += cents
            if bucket in CHARGED:
                for keys, share in apportion(cents, hours[bucket]).items():
                    self.charges[keys, currency].cents += share
            else:
                self.item_cents[bucket, currency] += cents
                overhead += cents
        return overhead
