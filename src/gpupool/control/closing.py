"""A month that is over keeps the terms that it had, whatever is edited later, until an admin reprices it."""

from collections.abc import Iterator, Sequence

from gpupool.control.pool import Pool
from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import parse_month_ms
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.usage_views import Repricing
from gpupool.ledger.periods import month_of
from gpupool.ledger.terms import ClosedMonth, terms_of


def close_months(pool: Pool) -> None:
    """Before the policy changes: until then, today's terms are theirs anyway."""
    for month in _due(pool):
        pool.save_closed_month(month)


def warnings(pool: Pool, spec: PoolSpec, moves_hours: bool) -> Iterator[str]:
    """`moves_hours` says that the new policy could give a cluster's unassigned hours a team."""
    before, after = pool.tariff.today, terms_of(spec)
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


def reprice(pool: Pool, months: Sequence[str] | None, user: str) -> list[Repricing]:
    """With None, all that have closed."""
    zone, closed = pool.spec.zone, pool.tariff.closed
    try:
        named = [month_of(parse_month_ms(month, zone)[0], zone) for month in months or ()]
    except ValueError as error:
        raise InvalidInput(str(error)) from None
    wanted = sorted({one.month for one in closed} if months is None else set(named))
    reopened = [one for one in closed if one.month in wanted]
    for one in reopened:
        pool.delete_closed_month(one)
    changed = sorted({one.month for one in reopened})
    if changed:
        pool.announce("policy", pool.spec.name, f"repriced {', '.join(changed)} by today's terms", user)
        if pool.history_ms:
            pool.save_history_mark(0)
    return [Repricing(month=month, changed=month in changed) for month in wanted]


def _due(pool: Pool) -> list[ClosedMonth]:
    return list(pool.tariff.due_to_close(pool.store.record_begins_ms() or pool.now_ms, pool.now_ms))
