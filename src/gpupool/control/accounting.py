"""Reads the ledger for `usage` and `verify`. The slow part runs outside the pool's lock."""

from collections.abc import Sequence
from typing import NamedTuple

from gpupool.control.pool import Pool
from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.instants import parse_instant_ms, parse_month_ms, to_datetime
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import HOUR_MS
from gpupool.domain.views import UsageReport, UsageRow, Verification
from gpupool.ledger.audit import audit
from gpupool.ledger.buckets import Bucket, tally
from gpupool.ledger.charges import GROUPINGS, Bill, bill
from gpupool.ledger.contracts import contracts_of, to_money
from gpupool.ledger.doubt import with_doubt
from gpupool.ledger.facts import NodeFact

_BEHIND_AFTER_MS = 5000


class Period(NamedTuple):
    """As it was asked for."""

    start: str | None = None
    end: str | None = None
    month: str | None = None


def usage(pool: Pool, by: Sequence[str], period: Period, problems: Sequence[str] = ()) -> UsageReport:
    """`problems` say why a cluster's accounting could not be read."""
    for key in by:
        if key not in GROUPINGS:
            raise InvalidInput(f"usage cannot be grouped by '{key[:80]}'.{did_you_mean(key, GROUPINGS)}")
    with pool.reading():
        spec, known_until_ms = pool.spec, _known_until_ms(pool)
        is_behind = pool.now_ms - known_until_ms > _BEHIND_AFTER_MS or bool(problems)
        now_ms = pool.now_ms if is_behind else known_until_ms
    begins_ms = pool.store.record_begins_ms() or now_ms
    start_ms, asked_end_ms = _resolve(period, spec, begins_ms, now_ms)
    end_ms = max(start_ms, min(asked_end_ms, now_ms))
    spans, contracts = pool.store.spans(start_ms, end_ms), contracts_of(spec)
    if pool.is_on_cluster:
        spans = list(with_doubt(spans, pool.joined_ms or 0, known_until_ms))
    lines = tally(spans, contracts, start_ms, end_ms, begins_ms)
    charged = bill(lines, contracts, start_ms, end_ms, by)
    buckets = {bucket: sum(ms for line, ms in lines.items() if line.bucket is bucket) for bucket in Bucket}
    virtual = any(isinstance(span.fact, NodeFact) and span.fact.virtual for span in spans)
    why = "; ".join(problems) or "its history is still being read"
    warnings = {
        "these are virtual GPUs": virtual,
        "the period is not over: it is reported up to now": asked_end_ms > now_ms,
        f"hours that Slurm has yet to account for count as unknown: {why}": is_behind
        and end_ms > known_until_ms,
        "the period begins before the pool's record does": start_ms < begins_ms,
        "some hours were not observed, and count as unknown": buckets[Bucket.UNKNOWN] > 0,
        "cost is unknown: no commitment with a price covers these GPUs": lines and not charged.contract_cents,
        "cost leaves out hours that no commitment with a price covers": charged.unpriced_ms
        and charged.contract_cents,
        "cost leaves out the pool's other `costs`": spec.costs,
    }
    return UsageReport(
        start=to_datetime(start_ms, spec.zone),
        end=to_datetime(end_ms, spec.zone),
        by=list(by),
        gpu_hours={"total": lines.total() / HOUR_MS}
        | {str(name): ms / HOUR_MS for name, ms in buckets.items()},
        rows=_rows(charged, by),
        overhead_cost={
            currency: to_money(charged.overhead_cents[currency]) for currency in charged.contract_cents
        },
        contract_cost={currency: to_money(cents) for currency, cents in charged.contract_cents.items()},
        virtual=virtual,
        warnings=[warning for warning, applies in warnings.items() if applies],
    )


def verify(pool: Pool) -> Verification:
    with pool.reading():
        spec, now_ms = pool.spec, _known_until_ms(pool)
    checks = audit(*pool.store.whole_ledger(), contracts_of(spec), now_ms)
    return Verification(passed=not any(check.breaches for check in checks), checks=checks)


def _known_until_ms(pool: Pool) -> int:
    return min(pool.now_ms, pool.history_ms) if pool.is_on_cluster else pool.now_ms


def _resolve(period: Period, spec: PoolSpec, begins_ms: int, now_ms: int) -> tuple[int, int]:
    if period.month is not None and (period.start is not None or period.end is not None):
        raise InvalidInput("give either a month, or from and to")
    try:
        if period.month is not None:
            return parse_month_ms(period.month, spec.zone)
        start_ms = None if period.start is None else parse_instant_ms(period.start, spec.zone)
        end_ms = None if period.end is None else parse_instant_ms(period.end, spec.zone)
    except ValueError as error:
        raise InvalidInput(str(error)) from None
    if start_ms is not None and end_ms is not None and end_ms < start_ms:
        raise InvalidInput(f"the period ends ({period.end}) before it starts ({period.start})")
    if end_ms is None:
        end_ms = max(now_ms, start_ms or 0)
    return min(begins_ms, end_ms) if start_ms is None else start_ms, end_ms


def _rows(charged: Bill, by: Sequence[str]) -> list[UsageRow]:
    rows = [
        UsageRow(
            **dict(zip(by, keys, strict=True)),
            gpu_hours=(charge.used_ms + charge.standby_ms) / HOUR_MS,
            used_gpu_hours=charge.used_ms / HOUR_MS,
            standby_gpu_hours=charge.standby_ms / HOUR_MS,
            cost=None if charge.cents is None else to_money(charge.cents),
            currency=None if charge.cents is None else currency,
        )
        for (keys, currency), charge in charged.charges.items()
    ]
    return sorted(rows, key=lambda row: (-row.gpu_hours, repr(row)))
