"""What the history of policies adds up to. It is only added to, so each policy is read once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from gpupool.ledger.hours.standing import Quotas
from gpupool.ledger.money.terms import cost_centers_after
from gpupool.store.schema import policies

_NEWER = select(policies).where(policies.c.id > bindparam("last_id")).order_by("id")


class Policies(NamedTuple):
    last_id: int
    latest: Mapping[str, Any]
    quotas: tuple[Quotas, ...]
    """Each time that they changed, oldest first."""
    cost_centers: Mapping[str, str]
    """By team, those that are gone included."""


class PolicyHistory:
    def __init__(self) -> None:
        self._known = Policies(0, {}, (), {})

    def read(self, connection: Connection) -> Policies:
        known = self._known
        for row in connection.execute(_NEWER, {"last_id": known.last_id}):
            teams, quotas = row.spec["teams"], known.quotas
            by_team = {name: team["quota"] for name, team in teams.items()}
            if by_team != (quotas[-1].teams if quotas else {}):
                quotas += (Quotas(row.applied_ms, by_team),)
            centers = {name: team["cost_center"] for name, team in teams.items()}
            known = Policies(row.id, row.spec, quotas, cost_centers_after(known.cost_centers, centers))
        # Of two threads either may come last: what the other read is then read again.
        self._known = known
        return known
