"""Who holds which GPUs now. Call these under the pool's lock."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from gpupool.control.pool import Pool
from gpupool.domain.node import Placement
from gpupool.domain.run import Run


class Holder(NamedTuple):
    """A run of the pool's, or a job that was submitted straight to the cluster."""

    workload_id: str
    name: str
    project: str
    team: str
    user: str
    placements: tuple[Placement, ...]
    started_ms: int | None
    run: Run | None


def holders(pool: Pool, nodes: Collection[str] | None = None) -> Iterator[Holder]:
    """On every node, unless some are named."""
    for job, owner, _ in pool.foreign.values():
        if job.placements and _touches(job.placements, nodes):
            yield Holder(job.id, job.name, *owner, job.placements, job.started_ms, None)
    for run in pool.runs.values():
        if not run.is_vacated and _touches(run.placements, nodes):
            workload = pool.workloads[run.workload_id]
            whose = workload.project, run.team, workload.user
            yield Holder(workload.id, workload.name, *whose, run.placements, run.started_ms, run)


def _touches(placements: tuple[Placement, ...], nodes: Collection[str] | None) -> bool:
    return nodes is None or any(one.node in nodes for one in placements)


def guaranteed_gpus(pool: Pool) -> dict[tuple[str, int], str]:
    """The guarantee of each, by its node and index."""
    return {
        (block.node, index): name
        for name, blocks in pool.state.blocks.items()
        for block in blocks.values()
        for index in block.whole.gpus
    }


def by_gpu(all_holders: Iterable[Holder]) -> defaultdict[str, dict[int, Holder]]:
    """By node, and then by index."""
    held: defaultdict[str, dict[int, Holder]] = defaultdict(dict)
    for holder in all_holders:
        for placement in holder.placements:
            held[placement.node].update(dict.fromkeys(placement.gpus, holder))
    return held
