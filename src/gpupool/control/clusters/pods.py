"""On Kubernetes: the GPU pods that others make, and what the pool orders beyond its own pods.

Those pods are not saved, since Kubernetes remembers them.
"""

from collections.abc import Mapping
from dataclasses import replace

from gpupool.control.clusters import claims, foreign
from gpupool.control.clusters.foreigner import Foreigner
from gpupool.control.pool import Pool
from gpupool.control.repair import appearance
from gpupool.domain.clusters.foreign_job import ForeignJob
from gpupool.domain.health.repair import Step
from gpupool.domain.priority import Priority
from gpupool.engines.protocol import Arrangement
from gpupool.ledger.record.attribution import attribute_pod
from gpupool.policy.demand import BLOCK, Holding, Phase


def take_departures(pool: Pool, jobs: Mapping[str, ForeignJob]) -> None:
    for job_id in pool.foreign.keys() - jobs.keys():
        foreign.forget(pool, job_id)


def take_arrivals(pool: Pool, jobs: Mapping[str, ForeignJob]) -> None:
    for job in jobs.values():
        if job.placements[0].node in pool.nodes and _wants_seat(pool, job):
            _seat(pool, job)


def _wants_seat(pool: Pool, job: ForeignJob) -> bool:
    """Again, if it has taken GPUs that the policy had just given to a run, and that has let go."""
    if job.id not in pool.foreign:
        return True
    (place,) = pool.state.holdings[job.id].placements
    return len(place.gpus) < job.gpus and bool(pool.state.nodes[place.node].now.mask)


def _seat(pool: Pool, job: ForeignJob) -> None:
    (place,) = job.placements
    earlier = pool.state.holdings.get(job.id)
    claims.drop(pool, job.id)
    space = pool.state.nodes[place.node]
    vacant = [index for index in space.whole.gpus if space.now.mask >> index & 1]
    vacant.sort(key=lambda index: not space.later.mask >> index & 1)
    job = job._replace(placements=(replace(place, gpus=tuple(sorted(vacant[: job.gpus]))),))
    owner = attribute_pod(pool.spec, job.account, job.project, job.unix_user)
    foreigner = pool.foreign[job.id] = Foreigner(job, owner, Priority.NORMAL)
    since_ms = min(job.started_ms or pool.now_ms, pool.now_ms)
    demand = foreign.demand_of(foreigner)
    claims.seat(pool, Holding(demand, space.gpu_type, job.placements, Phase.RUNNING, since_ms))
    if earlier and earlier.deadline_ms is not None:
        pool.state.begin_stop(job.id, earlier.deadline_ms)


def arrangement(pool: Pool) -> Arrangement:
    """A node is tainted from the moment that a block claims it, so that nothing takes its victims' place."""
    state, guarantees = pool.state, {}
    held = {block.node: name for name, blocks in state.blocks.items() for block in blocks.values()}
    if not pool.is_winding_down:
        claimed = (state.holdings[one] for one in state.claims)
        guarantees = {
            one.placements[0].node: one.demand.ask.guarantee or ""
            for one in claimed
            if one.demand.ask.priority == BLOCK
        } | held
    cleared = {
        name for name, one in pool.repairs.items() if one.step is Step.DRAIN and one.urgency != "when-idle"
    }
    cleared |= held.keys() if state.rules.evicts else set()
    victims = {
        job.id
        for job, _, _ in pool.foreign.values()
        if job.placements[0].node in cleared or state.holdings[job.id].phase is not Phase.RUNNING
    }
    cordons = {one.node: one.reason for one in appearance.orders(pool) if one.kind != "keep"}
    return Arrangement(guarantees, cordons, frozenset(victims))
