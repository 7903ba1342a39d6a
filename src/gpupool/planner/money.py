"""What each size costs for a year, and how much to commit to when the rest is bought on demand."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from gpupool.domain.views.plans import Mix, Money, Option, OptionCost
from gpupool.ledger.money.contracts import Contract
from gpupool.planner.curves import Curve
from gpupool.planner.notes import Notes
from gpupool.planner.question import EVERY, PlanQuestion

YEAR_HOURS = 8760
_MOST_MIXES = 200
_CENT = Decimal("0.01")


class Prices(NamedTuple):
    currency: str
    committed: Decimal
    on_demand: Decimal | None


def current(contracts: Sequence[Contract], now_ms: int) -> list[Contract]:
    """Those in force, or else those that ended last, or else those that begin first."""
    if not contracts:
        return []
    ended = [one.end_ms - 1 for one in contracts if one.end_ms <= now_ms]
    moments = [now_ms, max(ended) if ended else min(one.start_ms for one in contracts)]
    return next(
        filter(None, ([one for one in contracts if one.start_ms <= at < one.end_ms] for at in moments))
    )


def prices_of(
    gpu_type: str, contracts: Sequence[Contract], question: PlanQuestion, notes: Notes
) -> Prices | None:
    stated, on_demand = (
        given.get(gpu_type, given.get(EVERY)) for given in (question.prices, question.on_demand_prices)
    )
    priced = current([one for one in contracts if one.price_per_gpu_hour is not None], question.now_ms)
    currencies = sorted({one.currency for one in priced})
    if stated is not None:
        return Prices(
            question.currency or (currencies[0] if len(currencies) == 1 else "USD"), stated, on_demand
        )
    if len(currencies) == 1 and question.currency in (None, *currencies):
        per_hour = sum((one.gpus * (one.price_per_gpu_hour or Decimal()) for one in priced), Decimal())
        return Prices(currencies[0], per_hour / sum(one.gpus for one in priced), on_demand)
    if currencies:
        notes.warn(
            f"the commitments for {gpu_type} are in {' and '.join(currencies)}, and currencies are not "
            "converted. For costs, give --price and --currency"
        )
    elif on_demand is not None:
        notes.warn(
            f"--on-demand-price has no committed price for {gpu_type} to be weighed against. Give --price, "
            "or commitments with -f"
        )
    return None


def money_of(prices: Prices, options: Mapping[Option, int | None], demand: Curve, node_gpus: int) -> Money:
    mixes = [] if prices.on_demand is None else _mixes(demand, node_gpus, prices.committed, prices.on_demand)
    cheapest = min(mixes, key=lambda mix: mix.per_year, default=None)
    every = -(-len(mixes) // _MOST_MIXES)
    return Money(
        currency=prices.currency,
        price_per_gpu_hour=prices.committed,
        on_demand_price=prices.on_demand,
        options=[
            OptionCost(
                option=option, gpus=gpus, per_year=(prices.committed * gpus * YEAR_HOURS).quantize(_CENT)
            )
            for option, gpus in options.items()
            if gpus is not None
        ],
        cheapest_mix=cheapest,
        mixes=[mix for at, mix in enumerate(mixes) if at % every == 0 or mix in (cheapest, mixes[-1])],
    )


def _mixes(demand: Curve, node_gpus: int, committed: Decimal, on_demand: Decimal) -> list[Mix]:
    nodes = demand.rounded_up(node_gpus)
    shares = np.bincount(nodes.values.astype(np.int64), nodes.steps_ms) / nodes.edges_ms[-1]
    needed = np.cumsum(shares[::-1])[::-1]
    # The nodes beyond a level, on average, are the shares of the time in which each of them is needed.
    beyond = [*np.cumsum(needed[:0:-1])[::-1].tolist(), 0.0]
    return [
        Mix(
            committed_gpus=level * node_gpus,
            on_demand_gpu_hours_per_year=(hours := mean_nodes * node_gpus * YEAR_HOURS),
            per_year=(committed * level * node_gpus * YEAR_HOURS + on_demand * Decimal(hours)).quantize(
                _CENT
            ),
        )
        for level, mean_nodes in enumerate(beyond)
    ]
