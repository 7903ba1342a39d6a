"""How many nodes a cloud cluster adds for the work that waits, and which it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from gpupool.domain.specs.cluster_parts import Autoscale, OnDemand
from gpupool.domain.units import HOUR_MS

_LAUNCHED_WITH_MS = 4 * HOUR_MS
"""A new node's acceptance test alone may take over two."""
_CLEARED_WITH_MS = HOUR_MS // 2
"""The budget that every on-demand node must have left."""


@dataclass(frozen=True, slots=True)
class Fleet:
    nodes: int
    """All that it has or has asked for, those that are leaving included, like the next."""
    on_demand: int
    coming: int
    """Not yet in service."""
    node_gpus: int
    free_reserved: int
    spent_ms: int
    """Of on-demand nodes, this month."""


def growth(rule: Autoscale, fleet: Fleet, waiting_gpus: Sequence[int]) -> tuple[int, int]:
    """Reserved nodes, and on-demand ones, for work that has waited long enough."""
    needed = -(-sum(waiting_gpus) // fleet.node_gpus) - fleet.coming
    wanted = max(0, min(needed, rule.max_nodes - fleet.nodes))
    reserved = min(wanted, max(0, fleet.free_reserved))
    if rule.on_demand is None:
        return reserved, 0
    allowed = min(rule.on_demand.max_nodes, left_ms(rule.on_demand, fleet.spent_ms) // _LAUNCHED_WITH_MS)
    return reserved, max(0, min(wanted - reserved, allowed - fleet.on_demand))


def affordable(rule: OnDemand | None, spent_ms: int) -> int:
    """How many on-demand nodes may stay."""
    return 0 if rule is None else min(rule.max_nodes, left_ms(rule, spent_ms) // _CLEARED_WITH_MS)


def left_ms(rule: OnDemand, spent_ms: int) -> int:
    return max(0, int(rule.monthly_budget * HOUR_MS / rule.price_per_node_hour) - spent_ms)


def cost(rule: OnDemand, spent_ms: int) -> Decimal:
    return rule.price_per_node_hour * spent_ms / HOUR_MS
