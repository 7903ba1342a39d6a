"""Tells of each machine's progress."""

import asyncio
from collections.abc import Callable

from gpupool.cluster.builder.head import Head
from gpupool.domain.views.clusters import ClusterStatus

_GATHERED_FOR_S = 0.5


class Follower:
    def __init__(self, head: Head, say: Callable[[str], None]) -> None:
        self._head = head
        self._say = say
        self._told: dict[str, str] = {}

    async def until(self, is_far_enough: Callable[[ClusterStatus], bool]) -> ClusterStatus:
        """Or until the cluster has settled."""
        try:
            status = await self._head.status()
            while True:
                self._tell(status)
                if status.is_settled or is_far_enough(status):
                    return status
                await asyncio.sleep(_GATHERED_FOR_S)
                status = await self._head.status(after=status)
        except asyncio.CancelledError:
            self._say("\nThe head goes on by itself. `gpupool cluster status` shows how far it is.")
            raise

    def _tell(self, status: ClusterStatus) -> None:
        lines = {one.name: ": ".join(filter(None, (one.state, one.reason))) for one in status.machines}
        if status.upgrade and (status.upgrade.stage != "done" or "upgrade" in self._told):
            lines = {"upgrade": f"{status.upgrade.stage}, to {status.upgrade.to}", **lines}
        lines |= {name: "removed" for name in self._told if name not in lines}
        for name, line in lines.items():
            if self._told.get(name, "ready") != line:
                self._say(f"{name}: {line}")
        self._told = lines


def has_head(status: ClusterStatus) -> bool:
    return status.machines[0].version is not None


def is_upgraded(status: ClusterStatus) -> bool:
    """A new keeper has yet to hear from the machines."""
    is_over = status.upgrade is None or status.upgrade.stage == "done"
    return is_over and all(
        one.version or one.state not in ("unknown", "installing") for one in status.machines
    )
