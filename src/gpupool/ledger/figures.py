"""From milliseconds and cents to the hours and money that a report shows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

from gpupool.domain.instants import to_datetime
from gpupool.domain.units import HOUR_MS
from gpupool.domain.views.usage import CommitmentInfo, OverheadItem, UsageDay, UsageRow, UsedHours
from gpupool.ledger.books import Cover
from gpupool.ledger.hours.lines import Bucket
from gpupool.ledger.hours.sheet import Amounts, total_of
from gpupool.ledger.money.charges import CHARGED, Bill, Charge, Keys, Use
from gpupool.ledger.money.contracts import Contract, to_money
from gpupool.ledger.periods import day_of
from gpupool.ledger.question import Question

_KWH_MJ = 3_600_000_000


class Known(NamedTuple):
    losses: bool
    blocks: bool


def bucket_hours(gpu_ms: Counter[Bucket]) -> dict[str, float]:
    return {"total": gpu_ms.total() / HOUR_MS} | {str(bucket): gpu_ms[bucket] / HOUR_MS for bucket in Bucket}


def money(cents: Mapping[str, int]) -> dict[str, Decimal]:
    return {currency: to_money(amount) for currency, amount in sorted(cents.items())}


def energy_kwh(amounts: Amounts) -> float | None:
    return amounts.energy_mj / _KWH_MJ if amounts.metered_ms else None


def used_hours(used: Amounts, known: Known) -> UsedHours:
    def hours(gpu_ms: int, is_known: object) -> float | None:
        # Each part is rounded by itself, and a cluster counts in whole seconds.
        return min(max(gpu_ms, 0), used.gpu_ms) / HOUR_MS if is_known else None

    has_standing = used.own_ms or used.borrowed_ms or (known.blocks and used.guaranteed_ms == used.gpu_ms)
    return UsedHours(
        busy_gpu_hours=hours(used.busy_ms, used.measured_ms),
        idle_gpu_hours=hours(min(used.measured_ms, used.gpu_ms) - used.busy_ms, used.measured_ms),
        unmeasured_gpu_hours=max(used.gpu_ms - used.measured_ms, 0) / HOUR_MS,
        guaranteed_gpu_hours=hours(used.guaranteed_ms, known.blocks),
        own_gpu_hours=hours(used.own_ms, has_standing),
        borrowed_gpu_hours=hours(used.borrowed_ms, has_standing),
        lost_to_evictions_gpu_hours=hours(used.evicted_ms, known.losses),
        lost_to_faults_gpu_hours=hours(used.faulted_ms, known.losses),
        energy_kwh=energy_kwh(used),
    )


def usage_day(day: date, gpu_ms: Counter[Bucket], committed_ms: int, used: Amounts) -> UsageDay:
    split = used_hours(used, Known(False, False))
    return UsageDay(
        day=day,
        gpu_hours=bucket_hours(gpu_ms),
        committed_gpu_hours=committed_ms / HOUR_MS,
        busy_gpu_hours=split.busy_gpu_hours,
        idle_gpu_hours=split.idle_gpu_hours,
    )


def rows(bill: Bill, question: Question, known: Known) -> list[UsageRow]:
    """In the order of time, and then of hours."""
    listed = []
    for (keys, currency), charge in _with_unpriced_hours_merged(bill.charges).items():
        used = total_of(charge.used)
        names: dict[str, Any] = dict(zip(question.by, keys, strict=True))
        listed.append(
            UsageRow(
                **names,
                **vars(used_hours(used, known)),
                gpu_hours=(used.gpu_ms + charge.standby_ms) / HOUR_MS,
                used_gpu_hours=used.gpu_ms / HOUR_MS,
                standby_gpu_hours=charge.standby_ms / HOUR_MS,
                cost=to_money(charge.cents) if currency else None,
                overhead_cost=to_money(charge.overhead_cents) if currency else None,
                currency=currency,
            )
        )
    order = [*question.by, "currency"]
    return sorted(
        listed,
        key=lambda row: (
            row.day or row.month or "",
            -row.gpu_hours,
            [getattr(row, one) or "" for one in order],
        ),
    )


def _with_unpriced_hours_merged(
    charges: Mapping[tuple[Keys, str | None], Charge],
) -> dict[tuple[Keys, str | None], Charge]:
    """So that keys have several rows only for several currencies."""
    merged = dict(charges)
    for (keys, currency), charge in charges.items():
        if currency and (unpriced := merged.pop((keys, None), None)):
            hours = [*charge.used, *unpriced.used], charge.standby_ms + unpriced.standby_ms
            merged[keys, currency] = replace(charge, used=hours[0], standby_ms=hours[1])
    return merged


def overhead_items(bill: Bill) -> list[OverheadItem]:
    unused = [
        OverheadItem(
            name=str(bucket),
            gpu_hours=bill.gpu_ms[bucket, currency] / HOUR_MS,
            cost=to_money(bill.item_cents[bucket, currency]) if currency else None,
            currency=currency,
        )
        for bucket in Bucket
        for currency in (*sorted(bill.total_cents), None)
        if bucket not in CHARGED and bill.gpu_ms[bucket, currency]
    ]
    return unused + [
        OverheadItem(name=name, gpu_hours=None, cost=to_money(cents), currency=currency)
        for (name, currency), cents in sorted(bill.item_cents.items())
        if not isinstance(name, Bucket)
    ]


def commitments(
    cover: Cover, uses: Mapping[tuple[str, str], Use], zone: tzinfo, now_ms: int
) -> Iterator[CommitmentInfo]:
    """Today's, and those that only closed months of the period still have."""
    shown = {(one.name, one.currency): one for one in cover.tariff.today.contracts}
    shown |= {key: _as_charged(use.versions[-1], shown.get(key)) for key, use in uses.items()}
    for key, contract in sorted(shown.items(), key=lambda pair: (pair[1].start_ms, pair[0])):
        # The pools of job files share their commitments.
        pool = cover.pools[0] if len(cover.pools) == 1 else None
        yield _commitment(pool, contract, uses.get(key, Use()), zone, now_ms)


def _as_charged(then: Contract, today: Contract | None) -> Contract:
    """With the period's size and price. If it is still the same contract, its dates are today's."""
    if today is None or today.start_ms != then.start_ms or today.end_ms < then.end_ms:
        return then
    return replace(today, gpus=then.gpus, gpu_type=then.gpu_type, price_per_gpu_hour=then.price_per_gpu_hour)


def _commitment(pool: str | None, contract: Contract, use: Use, zone: tzinfo, now_ms: int) -> CommitmentInfo:
    def days_until(at_ms: int) -> int:
        return (day_of(at_ms, zone) - day_of(now_ms, zone)).days

    def unused(by_bucket: Counter[Bucket]) -> int:
        return by_bucket.total() - by_bucket[Bucket.USED] - by_bucket[Bucket.UNKNOWN]

    notice_ms, observed_ms = contract.notice_ms, use.gpu_ms.total() - use.gpu_ms[Bucket.UNKNOWN]
    is_priced = bool(use.cents) or (contract.price_per_gpu_hour is not None and not use.gpu_ms)
    return CommitmentInfo(
        name=contract.name,
        pool=pool,
        state="upcoming" if now_ms < contract.start_ms else "active" if now_ms < contract.end_ms else "ended",
        gpus=contract.gpus,
        gpu_type=contract.gpu_type,
        start=to_datetime(contract.start_ms, zone),
        end=to_datetime(contract.end_ms, zone),
        notice_by=None if notice_ms is None else to_datetime(notice_ms, zone),
        days_to_renewal=days_until(contract.end_ms),
        days_to_notice=None if notice_ms is None else days_until(notice_ms),
        price_per_gpu_hour=contract.price_per_gpu_hour,
        currency=contract.currency,
        provider=contract.provider,
        region=contract.region,
        exchangeable=contract.exchangeable,
        resizable=contract.resizable,
        at_end=contract.at_end,
        gpu_hours=bucket_hours(use.gpu_ms),
        used_share=use.gpu_ms[Bucket.USED] / observed_ms if observed_ms else None,
        unused_gpu_hours=unused(use.gpu_ms) / HOUR_MS,
        cost=to_money(use.cents.total()) if is_priced else None,
        unused_cost=to_money(unused(use.cents)) if is_priced and (observed_ms or not use.gpu_ms) else None,
    )
