"""Tells of each machine's progress until the cluster has settled."""

import asyncio
from collections.abc import Callable

from gpupool.cluster.builder.head import Head
from gpupool.domain.cluster_views import ClusterStatus

_GATHERED_FOR_S = 0.5


async def follow(head: Head, say: Callable[[str], None]) -> ClusterStatus:
    told: dict[str, str] = {}
    status = None
    while True:
        status = await head.status(after=status)
        lines = {one.name: ": ".join(filter(None, (one.state, one.reason))) for one in status.machines}
        if status.upgrade and (status.upgrade.stage != "done" or "upgrade" in told):
            lines = {"upgrade": f"{status.upgrade.stage}, to {status.upgrade.to}", **lines}
        lines |= {name: "removed" for name in told if name not in lines}
        news = [f"{name}: {line}" for name, line in lines.items() if told.get(name, "ready") != line]
        for line in news:
            say(line)
        told = lines
        if status.is_settled:
            return status
        await asyncio.sleep(_GATHERED_FOR_S)
