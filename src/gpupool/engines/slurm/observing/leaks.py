"""GPUs that Slurm counts as used although no job has them, as after a job started during its restart."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress

from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX, ForeignJob, Resistance
from gpupool.domain.node import NodeState, Placement
from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.observing.inventory import Inventory
from gpupool.engines.slurm.observing.site import read_site

# Nodes and jobs are read at slightly different moments.
_CERTAIN_AFTER_MS = 5000
_REPAIR_AGAIN_AFTER_MS = 60_000
_REPAIR_WITHIN_MS = 300_000

_log = logging.getLogger(__name__)


class Leaks:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._next_repair_ms = 0
        self._since_ms: dict[tuple[str, int], int] = {}
        self._stand_ins: dict[Placement, ForeignJob] = {}

    def look(
        self,
        inventory: Inventory,
        held: Mapping[str, tuple[Placement, ...]],
        unread: Collection[str],
        now_ms: int,
    ) -> list[ForeignJob]:
        """As jobs that nothing evicts, for the policy to plan around. `unread` nodes have unknown holders."""
        accounted = {(one.node, index) for places in held.values() for one in places for index in one.gpus}
        self._since_ms = {
            (name, index): self._since_ms.get((name, index), now_ms)
            for name, node in inventory.nodes.items()
            if name not in unread
            and node.state is NodeState.READY
            and not inventory.rows[name].is_closed
            and "completing" not in inventory.rows[name].states
            for index in inventory.rows[name].used_gpus
            if (name, index) not in accounted and index < len(node.gpu_ids)
        }
        leaked: dict[str, list[int]] = {}
        for (name, index), since_ms in sorted(self._since_ms.items()):
            if now_ms - since_ms >= _CERTAIN_AFTER_MS:
                leaked.setdefault(name, []).append(index)
        places = [Placement(name, tuple(indices), 0, 0) for name, indices in leaked.items()]
        self._stand_ins = {place: self._stand_ins.get(place) or _stand_in(place, now_ms) for place in places}
        if any(inventory.nodes[name].is_managed for name in leaked) and now_ms >= self._next_repair_ms:
            self._next_repair_ms = now_ms + _REPAIR_AGAIN_AFTER_MS
            self._repair(now_ms)
        return list(self._stand_ins.values())

    def _repair(self, now_ms: int) -> None:
        """With jobs waiting, a restart can leak every free GPU.

        The cure loads slurm.conf and erases live edits, so it is used only while that changes nothing.
        """
        site = read_site(self._commands)
        is_fresh = now_ms - site.number("BOOT_TIME") * 1000 < _REPAIR_WITHIN_MS
        if is_fresh and site.text("HASH_VAL") == "Match":
            _log.warning("Slurm has miscounted its GPUs; running `scontrol reconfigure`")
            with suppress(Refused):
                self._commands.run("scontrol", "reconfigure")


def describe(leak: ForeignJob) -> str:
    (place,) = leak.placements
    return (
        f"Slurm counts GPU {', '.join(map(str, place.gpus))} of {place.node} as used, and no job has it. "
        "`scontrol reconfigure` repairs the count"
    )


def _stand_in(place: Placement, now_ms: int) -> ForeignJob:
    identity = f"{FOREIGN_PREFIX}leak-{place.node}", "(miscounted by Slurm)", "root", "", ""
    shape = 1, len(place.gpus), None, 0, 0
    return ForeignJob(*identity, now_ms, 0, Resistance.TOTAL, *shape, started_ms=now_ms, placements=(place,))
