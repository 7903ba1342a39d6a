"""What a GPU's time costs: the price of the commitment that it fills, as in a report of usage."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from operator import itemgetter
from typing import NamedTuple

from gpupool.ledger.hours.buckets import fillings
from gpupool.ledger.money.contracts import Contract, apportion
from gpupool.ledger.money.terms import Tariff
from gpupool.ledger.periods import Period, cut
from gpupool.ledger.record.facts import Span, clip


class Price(NamedTuple):
    per_gpu_hour: Decimal
    currency: str


def _price_of(contract: Contract) -> Price | None:
    price = contract.price_per_gpu_hour
    return None if price is None else Price(price, contract.currency)


class GpuPrices:
    def __init__(self, nodes: Sequence[Span], tariff: Tariff, period: Period) -> None:
        self._by_gpu: defaultdict[str, list[tuple[int, int, Price]]] = defaultdict(list)
        for part in tariff.cut(*period):
            contracts = tariff.at(part.start_ms).contracts
            for first_ms, last_ms, contract, gpu_ids in fillings(clip(nodes, *part), contracts, *part, 0):
                if price := _price_of(contract):
                    for gpu_id in gpu_ids:
                        self._by_gpu[gpu_id].append((first_ms, last_ms, price))

    def gpu_ms(self, gpu_ids: Iterable[str], start_ms: int, end_ms: int) -> Counter[Price | None]:
        amounts: Counter[Price | None] = Counter()
        for gpu_id in gpu_ids:
            amounts[None] += end_ms - start_ms
            history = self._by_gpu.get(gpu_id, ())
            for first_ms, last_ms, price in history[bisect_right(history, start_ms, key=itemgetter(1)) :]:
                if first_ms >= end_ms:
                    break
                priced_ms = min(last_ms, end_ms) - max(first_ms, start_ms)
                amounts[price] += priced_ms
                amounts[None] -= priced_ms
        return +amounts


def blended(
    gpus: int, period: Period, contracts: Sequence[Contract], fleet_gpus: int
) -> Counter[Price | None]:
    """Where it is unknown which commitment some GPUs fill, each has its share of them."""
    amounts: Counter[Price | None] = Counter()
    for first_ms, last_ms in cut(*period, (Period(one.start_ms, one.end_ms) for one in contracts)):
        shares: Counter[Price | None] = Counter()
        for contract in contracts:
            if contract.start_ms <= first_ms < contract.end_ms:
                shares[_price_of(contract)] += contract.gpus
        shares[None] += max(0, max(fleet_gpus, gpus) - shares.total())
        amounts.update(apportion(gpus * (last_ms - first_ms), +shares))
    return amounts
