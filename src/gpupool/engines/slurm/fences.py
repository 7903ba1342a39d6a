"""Reservations that keep backfill off a node while a newcomer's victims leave it one by one."""

import logging
import math
from collections.abc import Mapping

from gpupool.domain.slurm_names import FENCE_PREFIX
from gpupool.domain.units import MINUTE_MS
from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.notation import expand_hosts, parse_settings

_log = logging.getLogger(__name__)


class Fences:
    """Each ends by itself soon after its claim would have, should the control plane not return."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._until_ms: dict[str, int] = {}
        self._was_read = False

    @property
    def are_up(self) -> bool:
        return bool(self._until_ms)

    def look(self, is_any_node_reserved: bool, is_managing: bool) -> dict[str, str]:
        """Returns the site's own reservation on each node that is in one now."""
        if self._was_read and not is_any_node_reserved and not self._until_ms:
            return {}
        reserved: dict[str, str] = {}
        until_ms = {}
        for line in self._commands.run("scontrol", "--oneliner", "show", "reservation").splitlines():
            fields = parse_settings(line)
            name = fields.get("ReservationName", "")
            if name.startswith(FENCE_PREFIX):
                end = fields.get("EndTime", "")
                until_ms[name.removeprefix(FENCE_PREFIX)] = int(end) * 1000 if end.isdigit() else 0
            elif fields.get("State") == "ACTIVE":
                reserved |= dict.fromkeys(expand_hosts(fields.get("Nodes", "")), name)
        if not is_managing:  # the others are another pool's
            until_ms = {node: at_ms for node, at_ms in until_ms.items() if node in self._until_ms}
        self._until_ms, self._was_read = until_ms, True
        return reserved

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
