"""Drains nodes, sets them down and keeps them back, and undoes that. Slurm alone remembers what was done."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from gpupool.domain.clusters.slurm_names import KEEP_PREFIX
from gpupool.engines.protocol import NodeOrder, OrderKind
from gpupool.engines.slurm.observing.inventory import NodeRow
from gpupool.engines.slurm.observing.reasons import our_reason
from gpupool.engines.slurm.steering.attempts import Attempts
from gpupool.engines.slurm.steering.reservations import FOR_GOOD, Reservation, named


class Orders:
    def __init__(self, attempts: Attempts, may_update: Callable[[str], bool]) -> None:
        self._attempts = attempts
        self._may_update = may_update
        self._soperators: Collection[str] = ()
        self._rows: Mapping[str, NodeRow] = {}
        self._wanted: Mapping[str, NodeOrder] = {}
        self.closed: set[str] = set()
        """Drained or down, with a reason of ours."""
        self.reserved: set[str] = set()

    @property
    def standing(self) -> set[str]:
        return self.closed | self.reserved

    @property
    def kept(self) -> set[str]:
        """Those that pinned work may enter."""
        return {node for node, order in self._wanted.items() if order.kind == "keep"} & self.reserved

    def look(
        self,
        rows: Iterable[NodeRow],
        reservations: Iterable[Reservation],
        is_steward: bool,
        soperators: Collection[str],
    ) -> None:
        self._soperators = soperators
        self._rows = {row.name: row for row in rows}
        closed = {name for name, row in self._rows.items() if row.is_closed_by_a_pool}
        reserved = set(named(reservations, KEEP_PREFIX))
        if not is_steward:  # the others are another pool's
            closed, reserved = closed & self.closed, reserved & self.reserved
        self.closed, self.reserved = closed, reserved

    def obeyed(self) -> dict[str, OrderKind]:
        kinds = ((node, self._shown(node)) for node in self.standing & self._rows.keys())
        return {node: kind for node, kind in kinds if kind}

    def _shown(self, node: str) -> OrderKind | None:
        row, wanted = self._rows[node], self._wanted[node].kind if node in self._wanted else None
        if not row.is_closed or (node not in self.closed and wanted in (None, "keep")):
            return "keep" if node in self.reserved else None
        # With ReturnToService=2, a node that is down is merely drained once it answers.
        is_down = row.is_down or (wanted == "down" and not row.is_busy)
        return "down" if is_down and wanted != "drain" else "drain"

    def close(self, orders: Sequence[NodeOrder], occupied: Collection[str]) -> list[str]:
        """Returns the nodes that are still to be set down. `occupied` are those that have jobs."""
        earlier = self._wanted
        self._wanted = {
            order.node: replace(order, reason=our_reason(order.reason))
            for order in orders
            if order.node in self._rows
        }
        to_end = []
        for node, order in self._wanted.items():
            row = self._rows[node]
            if order.kind == "keep":
                continue
            is_ours = not row.is_closed_by_others and node not in self._soperators
            # DRAIN also under DOWN, which ReturnToService=2 lifts when slurmd registers.
            is_due = is_ours and (row.reason != order.reason or "drain" not in row.flags)
            if is_due and self._update(node, "DRAIN", order.reason):
                self.closed.add(node)
            is_new = is_ours and (node not in earlier or earlier[node].kind != "down")
            if order.kind == "down" and not row.is_down and (is_new or row.is_busy or node in occupied):
                to_end.append(node)
        return to_end

    def set_down(self, node: str) -> None:
        row = self._rows[node]
        self._update(node, "DOWN", row.reason if row.is_closed_by_others else self._wanted[node].reason)

    def reserve(self) -> None:
        for node in self._wanted.keys() - self.reserved:
            terms = f"Nodes={node}", "Users=root", "StartTime=now", FOR_GOOD, "Flags=IGNORE_JOBS,OVERLAP"
            if self._needs_reservation(node) and self._attempts.ask(
                f"keep {node} back", "create", "reservation", f"ReservationName={KEEP_PREFIX}{node}", *terms
            ):
                self.reserved.add(node)

    def reopen(self) -> None:
        """A node is never between two orders: the one that is to go stays until the next is in force."""
        for node in self.standing:
            row, order = self._rows.get(node), self._wanted.get(node)
            may_resume = order is None or (order.kind == "keep" and node in self.reserved)
            if row is not None and may_resume and self._awaits_us(row) and self._update(node, "RESUME"):
                self.closed.discard(node)
            is_replaced = (
                order is None
                or node in self._soperators
                or (node in self.closed and not self._needs_reservation(node))
            )
            name = f"ReservationName={KEEP_PREFIX}{node}"
            if node in self.reserved and is_replaced and self._attempts.ask(f"open {node}", "delete", name):
                self.reserved.remove(node)

    def _needs_reservation(self, node: str) -> bool:
        """Whoever else has closed a node may open it at any moment."""
        if node in self._soperators:  # It would keep Soperator's own checks out.
            return False
        return self._wanted[node].kind == "keep" or self._rows[node].is_closed_by_others

    def _awaits_us(self, row: NodeRow) -> bool:
        if row.flags & {"reboot_requested", "reboot_issued"}:  # RESUME would call the reboot off
            return False
        return row.name in self.closed or (row.is_closed_by_slurm and row.responds)

    def _update(self, node: str, state: str, reason: str | None = None) -> bool:
        # scontrol takes one pair of quotes off.
        why = [] if reason is None else [f'Reason="{reason}"']
        return self._may_update(node) and self._attempts.ask(
            f"set {node} to {state}", "update", f"NodeName={node}", f"State={state}", *why
        )
