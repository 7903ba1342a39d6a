"""What endpoints held and cost, beside what they served."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

from gpupool.domain.units import HOUR_MS
from gpupool.domain.views.usage import EndpointRow, KeyRow
from gpupool.ledger.hours.sheet import Sheet
from gpupool.ledger.measures.tallies import Channel, Counts, sum_of
from gpupool.ledger.money.charges import Spread
from gpupool.ledger.money.contracts import to_money
from gpupool.ledger.money.terms import Terms

_MILLION = 1_000_000


@dataclass(slots=True)
class _Held:
    gpu_ms: int = 0
    unpriced_ms: int = 0
    cents: defaultdict[str, Fraction] = field(default_factory=lambda: defaultdict(Fraction))
    """By currency. Unrounded, since a cent can be all that a few thousand tokens cost."""


class EndpointBill:
    """One pool's. The same hours are in the charges too, so nothing here adds to a total."""

    def __init__(self) -> None:
        self._held: defaultdict[tuple[str, str], _Held] = defaultdict(_Held)

    def add_month(self, parts: Iterable[tuple[Terms, Sheet]], spread: Sequence[Spread]) -> None:
        for terms, sheet in parts:
            contracts = {one.name: one for one in terms.contracts}
            gpu_ms: Counter[tuple[str, str, str]] = Counter()
            for line, amounts in sheet.items():
                if line.endpoint and line.project and amounts.gpu_ms:
                    gpu_ms[line.project, line.endpoint, line.commitment] += amounts.gpu_ms
            for (project, name, commitment), held_ms in gpu_ms.items():
                held, contract = self._held[project, name], contracts.get(commitment)
                held.gpu_ms += held_ms
                if contract is None or contract.price_per_gpu_hour is None:
                    held.unpriced_ms += held_ms
                else:
                    price = Fraction(contract.price_per_gpu_hour)
                    held.cents[contract.currency] += price * 100 * held_ms / HOUR_MS
                for one in spread:
                    if one.commitment in (None, commitment):
                        held.cents[one.currency] += one.cents_per_gpu_ms * held_ms

    def rows(self, pool: str, counts: Mapping[Channel, Counts]) -> Iterator[EndpointRow]:
        served: defaultdict[tuple[str, str], list[Counts]] = defaultdict(list)
        for channel, one in counts.items():
            served[channel.project, channel.endpoint].append(one)
        for project, name in self._held.keys() | served.keys():
            held, total = self._held.get((project, name), _Held()), sum_of(served[project, name])
            tokens = total.input_tokens + total.output_tokens
            has_rate, cents = tokens and held.gpu_ms, sorted(held.cents.items())
            yield EndpointRow(
                pool=pool,
                project=project,
                endpoint=name,
                **_figures(total),
                gpu_hours=held.gpu_ms / HOUR_MS,
                unpriced_gpu_hours=held.unpriced_ms / HOUR_MS,
                cost={currency: to_money(round(amount)) for currency, amount in cents} or None,
                gpu_hours_per_million_tokens=held.gpu_ms * _MILLION / (HOUR_MS * tokens)
                if has_rate
                else None,
                # A part of the cost over all of the tokens would look cheaper than it was.
                cost_per_million_tokens={currency: _per_million(amount, tokens) for currency, amount in cents}
                if has_rate and not held.unpriced_ms
                else None,
            )


def key_rows(pool: str, counts: Mapping[Channel, Counts], names: Mapping[str, str]) -> Iterator[KeyRow]:
    for (key_id, project, endpoint), one in counts.items():
        yield KeyRow(
            pool=pool, project=project, endpoint=endpoint, **_figures(one), id=key_id, name=names.get(key_id)
        )


def dearest_first(rows: Iterable[EndpointRow]) -> list[EndpointRow]:
    return sorted(rows, key=lambda row: (-row.gpu_hours, -row.requests, row.pool, row.project, row.endpoint))


def busiest_first(rows: Iterable[KeyRow]) -> list[KeyRow]:
    return sorted(
        rows,
        key=lambda row: (
            -row.input_tokens - row.output_tokens,
            -row.requests,
            row.pool,
            row.id,
            row.endpoint,
        ),
    )


def _figures(counts: Counts) -> dict[str, int]:
    names = "requests", "errors", "estimated_requests", "input_tokens", "output_tokens"
    return dict(zip(names, counts, strict=True))


def _per_million(cents: Fraction, tokens: int) -> Decimal:
    amount = cents * _MILLION / (100 * tokens)
    return Decimal(amount.numerator) / amount.denominator
