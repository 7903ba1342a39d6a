"""A month that is over keeps the terms that it had, whatever is edited later, until an admin reprices it."""

from collections.abc import Iterator, Sequence

from gpupool.control.pool import Pool
from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import parse_month_ms
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.views.usage import Repricing
from gpupool.ledger.figures import money
from gpupool.ledger.money.terms import ClosedMonth, Terms
from gpupool.ledger.periods import Period, month_of


def close_months(pool: Pool) -> None:
    """Before the policy changes: until then, today's terms are theirs anyway."""
    for month in _due(pool):
        pool.save_closed_month(month)


def warnings(pool: Pool, spec: PoolSpec, moves_hours: bool) -> Iterator[str]:
    """`moves_hours` says that the new policy could give a cluster's unassigned hours a team."""
    before, after = pool.tariff.today, pool.terms_under(spec)
    kept = sorted(
        {
            one.month
            for one in (*pool.tariff.closed, *_due(pool))
            if moves_hours or after.within(one.period) not in (one.terms, before.within(one.period))
        }
    )
    if kept:
        months = kept[0] if len(kept) == 1 else f"{kept[0]} to {kept[-1]}"
        yield f"closed months keep their charges ({months}). `gpupool reprice` gives them these terms"
    (this_month,) = pool.tariff.months(pool.now_ms, pool.now_ms + 1).values()
    past = Period(max(this_month.start_ms, pool.store.record_begins_ms() or pool.now_ms), pool.now_ms)
    if restated := ", ".join(name for name, _, _ in sorted(_priced(before, past) - _priced(after, past))):
        yield (
            f"the change to {restated} also applies to this month's past hours. For a change from a given "
            "day, end the commitment on that day and add another"
        )


def _priced(terms: Terms, period: Period) -> set[tuple[str, int, str]]:
    """What each commitment that has a price comes to."""
    return {
        (one.name, one.gpu_ms(*period), f"{one.price_per_gpu_hour.normalize()} {one.currency}")
        for one in terms.within(period).contracts
        if one.price_per_gpu_hour is not None
    }


def reprice(pool: Pool, months: Sequence[str] | None, user: str, dry_run: bool = False) -> list[Repricing]:
    """With None, all that have closed."""
    zone, closed = pool.spec.zone, {one.month: one for one in pool.tariff.closed}
    try:
        named = [month_of(parse_month_ms(month, zone)[0], zone) for month in months or ()]
    except ValueError as error:
        raise InvalidInput(str(error)) from None
    wanted = sorted(closed if months is None else set(named))
    reopened = [month for month in wanted if month in closed]
    answer = [_repricing(month, closed.get(month), pool.tariff.today) for month in wanted]
    if reopened and not dry_run:
        for month in reopened:
            pool.delete_closed_month(closed[month])
        pool.announce("policy", pool.spec.name, f"repriced {', '.join(reopened)} by today's terms", user)
        if pool.history_ms:
            pool.save_history_mark(0)
    return answer


def _repricing(month: str, closed: ClosedMonth | None, today: Terms) -> Repricing:
    before, after = (money(one.cents(closed.period)) for one in (closed.terms, today)) if closed else ({}, {})
    return Repricing(month=month, changed=closed is not None, cost_before=before, cost_after=after)


def _due(pool: Pool) -> list[ClosedMonth]:
    return list(pool.tariff.due_to_close(pool.store.record_begins_ms() or pool.now_ms, pool.now_ms))
