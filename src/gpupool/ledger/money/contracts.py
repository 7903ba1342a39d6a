"""Commitments in the ledger's terms, and money that never loses a cent."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import TypeVar

from gpupool.domain.units import HOUR_MS

_Share = TypeVar("_Share", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Contract:
    name: str
    gpus: int
    gpu_type: str | None
    start_ms: int
    end_ms: int
    price_per_gpu_hour: Decimal | None
    currency: str
    notice_ms: int | None = None
    provider: str | None = None
    region: str | None = None
    exchangeable: bool | None = None
    resizable: bool | None = None
    at_end: str | None = None

    def gpu_ms(self, start_ms: int, end_ms: int) -> int:
        return self.gpus * max(0, min(end_ms, self.end_ms) - max(start_ms, self.start_ms))

    def cents(self, start_ms: int, end_ms: int) -> int:
        """A difference of running totals, so that the parts of any period add up to the whole."""
        price = Fraction(self.price_per_gpu_hour or 0) * 100 / HOUR_MS
        before, through = (self.gpu_ms(self.start_ms, until_ms) for until_ms in (start_ms, end_ms))
        return round(price * through) - round(price * before)


def apportion(cents: int, weights: Mapping[_Share, int]) -> dict[_Share, int]:
    """Splits in proportion. The cents that rounding down leaves over go to the largest remainders."""
    if len(weights) == 1:
        return dict.fromkeys(weights, cents)
    total = sum(weights.values())
    parts = {share: divmod(cents * weight, total) for share, weight in weights.items()}
    left_over = cents - sum(whole for whole, _ in parts.values())
    rounded_up = set(sorted(parts, key=lambda share: (-parts[share][1], repr(share)))[:left_over])
    return {share: whole + (share in rounded_up) for share, (whole, _) in parts.items()}


def to_money(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)
