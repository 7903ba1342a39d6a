"""Reservations that keep backfill off a node while a newcomer's victims leave it one by one."""

import logging
import math
from collections.abc import Collection, Iterable, Mapping

from gpupool.domain.clusters.slurm_names import FENCE_PREFIX
from gpupool.domain.units import MINUTE_MS
from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.steering.reservations import Reservation, named

_log = logging.getLogger(__name__)


class Fences:
    """Each ends by itself soon after its claim would have, should the control plane not return."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._until_ms: dict[str, int] = {}

    @property
    def nodes(self) -> Collection[str]:
        return self._until_ms.keys()

    def look(self, reservations: Iterable[Reservation], is_managing: bool) -> None:
        self._until_ms = {
            node: one.end_ms
            for node, one in named(reservations, FENCE_PREFIX).items()
            if is_managing or node in self._until_ms  # the others are another pool's
        }

    def keep(self, wanted: Mapping[str, int], now_ms: int) -> None:
        """`wanted` says until when, for each node."""
        for node in [
            node for node, until_ms in self._until_ms.items() if until_ms < wanted.get(node, math.inf)
        ]:
            self._ask("delete", f"ReservationName={FENCE_PREFIX}{node}")
            del self._until_ms[node]
        for node in wanted.keys() - self._until_ms.keys():
            minutes = max(0, math.ceil((wanted[node] - now_ms) / MINUTE_MS)) + 1
            terms = ("Users=root", "StartTime=now", f"Duration={minutes}", "Flags=IGNORE_JOBS,OVERLAP")
            self._ask(
                "create", "reservation", f"ReservationName={FENCE_PREFIX}{node}", f"Nodes={node}", *terms
            )
            self._until_ms[node] = now_ms + minutes * MINUTE_MS

    def _ask(self, *arguments: str) -> None:
        try:
            self._commands.run("scontrol", *arguments)
        except Refused as refusal:
            _log.warning("scontrol %s: %s", " ".join(arguments), refusal.message)
