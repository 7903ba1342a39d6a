"""From the buckets to who pays what."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpupool.ledger.contracts import Contract, apportion
from gpupool.ledger.lines import Bucket, Line

GROUPINGS = ("project", "team", "user", "workload", "gpu_type", "commitment")


@dataclass(slots=True)
class Charge:
    used_ms: int = 0
    standby_ms: int = 0
    cents: int | None = None
    """None while none of its hours has a price."""


@dataclass(slots=True)
class Bill:
    charges: dict[tuple[tuple[str | None, ...], str | None], Charge] = field(default_factory=dict)
    """By the values of the grouping keys, and the currency."""
    overhead_cents: Counter[str] = field(default_factory=Counter)
    contract_cents: Counter[str] = field(default_factory=Counter)
    unpriced_ms: int = 0


def bill(
    lines: Mapping[Line, int], contracts: Sequence[Contract], start_ms: int, end_ms: int, by: Sequence[str]
) -> Bill:
    result = Bill()
    cents: dict[Line, int] = {}
    currencies: dict[str, str] = {}
    for contract in contracts:
        if contract.price_per_gpu_hour is not None and contract.gpu_ms(start_ms, end_ms):
            due = contract.cents(start_ms, end_ms)
            result.contract_cents[contract.currency] += due
            currencies[contract.name] = contract.currency
            cents |= apportion(
                due, {line: ms for line, ms in lines.items() if line.commitment == contract.name}
            )
    only_currency = next(iter(result.contract_cents)) if len(result.contract_cents) == 1 else None
    for line, gpu_ms in lines.items():
        result.unpriced_ms += 0 if line in cents else gpu_ms
        if line.project is None:
            if line in cents:
                result.overhead_cents[currencies[line.commitment]] += cents[line]
            continue
        keys = tuple(getattr(line, key) for key in by)
        charge = result.charges.setdefault((keys, currencies.get(line.commitment, only_currency)), Charge())
        if line.bucket is Bucket.USED:
            charge.used_ms += gpu_ms
        else:
            charge.standby_ms += gpu_ms
        if line in cents:
            charge.cents = (charge.cents or 0) + cents[line]
    return result
