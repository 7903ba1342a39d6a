"""The promises and the eviction rules on a cluster, held against the batch system's own truth."""

from collections import Counter
from unittest import mock

from gpupool.control import scheduling
from gpupool.control.demands import is_spare
from gpupool.domain.clusters.foreign_job import Resistance
from gpupool.domain.run import StopCause
from gpupool.domain.workload import workload_id_of
from gpupool.policy.decide import decide
from gpupool.policy.demand import BLOCK, SERVING, Phase
from gpupool.policy.leaving import is_clear
from gpupool.policy.plan import Evict
from tests.simulation.accountant import Accountant
from tests.simulation.batch import partition_of
from tests.simulation.checks import check_routes
from tests.simulation.cluster import HOLDER_LEVEL


class Watch:
    """Looks at each decision, and at each victim just before it is touched."""

    def __init__(self, world, seen):
        self._world, self._seen, self._victims = world, seen, set()
        self._newcomers = {}
        """By victim."""
        world.on_cycle = self._cycle
        world.on_decided = self._decided
        world.engine.on_stop = self._stopping
        world.engine.on_evict = self._evicting

    def _cycle(self, cycle):
        with mock.patch.object(scheduling, "decide", self._decide):
            return cycle()

    def _decide(self, state, now_ms):
        plan, pool, observed = decide(state, now_ms), self._world.pool, self._world.engine.observed
        for step in (one for one in plan.steps if isinstance(one, Evict)):
            ticket = pool.tickets.get(step.newcomer_id)
            is_queued = ticket.id in observed.runs if ticket else step.newcomer_id in observed.foreign
            assert is_queued, f"{step.victim_id} was chosen before its newcomer queued"
            self._newcomers[step.victim_id] = step.newcomer_id
        return plan

    def _decided(self):
        pool = self._world.pool
        _check_whereabouts(self._world)
        check_routes(self._world)
        evicted = [run.demand_id for run in pool.runs.values() if run.stop_cause is StopCause.EVICTED]
        evicted += pool.state.stopping & pool.foreign.keys()
        holdings = [pool.state.holdings[one] for one in evicted]
        for victim in holdings:
            if (victim.demand.id, victim.since_ms) not in self._victims and self._is_fresh(victim):
                self._check_choice(victim)
        self._victims = {(one.demand.id, one.since_ms) for one in holdings}

    def _is_fresh(self, victim):
        """A decision that was saved just before a crash is first seen here much later."""
        pool = self._world.pool
        run = pool.run_for(victim.demand.id)
        return run is None or (run.stop_ms == pool.now_ms and not run.is_vacated and self._fresh_claims())

    def _fresh_claims(self):
        pool = self._world.pool
        claims = (pool.state.holdings[one] for one in pool.state.claims)
        return [claim for claim in claims if claim.since_ms == pool.now_ms]

    def _check_choice(self, victim):
        pool = self._world.pool
        name, run = pool.name_of(victim.demand.id), pool.run_for(victim.demand.id)
        assert pool.stewardship.manages, f"{name} was evicted from a cluster that is only watched"
        assert pool.spec.eviction.mode == "enforce", f"{name} was evicted in observe mode"
        assert run is None or run.holder_id is None, f"{name} was evicted from a block"
        assert any(pool.stewardship.covers(partition_of(one.node)) for one in victim.placements), (
            f"{name} was evicted from a partition that the pool does not manage"
        )
        if victim.demand.ask.resistance:
            self._seen["last resort"] += 1
            newcomers = self._fresh_claims()
            assert len(newcomers) != 1 or not _had_a_gentler_way(pool, newcomers[0]), (
                f"{name} was ended, although others could have been requeued"
            )

    def _stopping(self, run_id):
        run = self._world.pool.runs.get(run_id)
        if run is not None and run.stop_cause is StopCause.EVICTED:
            self._check_newcomers(run.demand_id)

    def _evicting(self, job_id):
        self._seen["plain job evicted"] += 1
        assert self._world.pool.spec.eviction.mode == "enforce", f"{job_id} was evicted in observe mode"
        assert self._world.pool.stewardship.covers(self._world.engine.foreign[job_id].partition)
        self._check_newcomers(job_id)

    def _check_newcomers(self, victim):
        pool, engine = self._world.pool, self._world.engine
        claims = [pool.state.holdings[one] for one in pool.state.claims]
        ready = {place.node for one in claims if is_clear(pool.state, one) for place in one.placements}
        for claim in (one for one in claims if not is_clear(pool.state, one)):
            ticket, nodes = pool.tickets.get(claim.demand.id), tuple(one.node for one in claim.placements)
            job = engine.job_of(ticket.id if ticket else claim.demand.id)
            # Other claims, such as that of a replica's successor, evict nobody and need not be queued yet.
            if claim.demand.id == self._newcomers[victim]:
                assert job or claim.demand.id in pool.foreign, (
                    f"{victim} was touched before its newcomer queued"
                )
            if job and not job.placements:
                assert job.pinned == nodes, f"{victim} was touched before {job.name} was pinned"
                assert set(nodes) <= ready | engine.batch.fences.keys(), f"{victim} was touched with no fence"


def _check_whereabouts(world):
    """The policy has all that runs exactly where the cluster has said that it is."""
    pool, observed = world.pool, world.engine.observed
    truth = {job.id: job.placements for job in observed.foreign.values() if job.placements}
    holders = {one.holder_id: one.demand_id for one in pool.reservations.values()}
    for run_id, report in observed.runs.items():
        demand_id = pool.runs[run_id].demand_id if run_id in pool.runs else holders.get(run_id)
        if demand_id and report.placements and not report.is_vacated:
            truth[demand_id] = report.placements
    for demand_id, placements in truth.items():
        held = pool.state.holdings[demand_id].placements
        assert held == placements, f"{pool.name_of(demand_id)} is on {placements}, and on record as {held}"


def _had_a_gentler_way(pool, claim):
    """Only for newcomers that may evict every lower priority, and have no limit to get under."""
    state, ask = pool.state, claim.demand.ask
    if ask.priority < SERVING or state.rules.limit(ask.team, claim.gpu_type) is not None:
        return False

    def stays(holding):
        other = holding.demand.ask
        is_immovable = holding.phase is Phase.STUCK or other.resistance or other.priority >= ask.priority
        return holding is not claim and is_immovable

    roomy = 0
    for name, space in state.nodes.items():
        kept = [place for tenant, place in space.tenants.items() if stays(state.holdings[tenant])]
        if space.is_open and space.gpu_type == claim.gpu_type and name not in ask.barred:
            roomy += _fits(space, kept, ask)
    return roomy >= ask.nodes


def _fits(space, kept, ask):
    taken = [sum(amounts) for amounts in zip(*map(_amounts, kept), space.need_of(ask), strict=True)]
    return all(need <= there for need, there in zip(taken, space.capacity, strict=True))


def _amounts(place):
    return len(place.gpus), place.millicpus, place.memory_mib


def check_store(world):
    """A start from the store finds the runs and blocks that the live pool has."""
    with world.pool.reading():
        live, fresh = world.pool, world.new_pool()
        for demand_id in (*(run.demand_id for run in live.runs.values()), *live.reservations):
            one, other = live.state.holdings[demand_id], fresh.state.holdings[demand_id]
            assert (one.placements, one.block) == (other.placements, other.block), demand_id
    for workload in world.plane.workloads():
        assert workload.state != "waiting" or workload.reason


def check_guarantees_are_whole(world):
    holders = Counter()
    for job in world.engine.batch.running:
        if job.level == HOLDER_LEVEL:
            holders[job.name.removeprefix("guarantee-"), job.unix_user] += job.gpus
    wanted = {(name, one.run_as): one.gpus for name, one in world.pool.spec.guarantees.items()}
    assert holders == wanted, f"guarantees are not whole: {dict(holders)} in place of {wanted}"


def check_quotas_are_met(world):
    """No team waits, within its quota, for room that other teams only borrow.

    A spare replica never evicts, so it is owed only room that is free.
    """
    pool, state = world.pool, world.pool.state
    for demand in state.queue.demands.values():
        ask, ticket = demand.ask, pool.tickets.get(demand.id)
        job = world.engine.job_of(ticket.id if ticket else demand.id)
        assert job is not None, f"{pool.name_of(demand.id)} waits, and the cluster does not have it"
        if job.never_starts or ask.resistance is Resistance.TOTAL or _could_not_start(pool, demand.id):
            continue
        if _has_inherited_runs(pool, ask.team) and world.engine.batch.is_over_limit(job):
            continue
        workload = pool.workloads.get(workload_id_of(demand.id))
        reclaims = workload is None or not is_spare(workload, demand.id)
        for gpu_type in state.types_for(ask):
            account = state.account(ask.team, gpu_type)
            if ask.gpus and account.active_gpus + ask.total_gpus <= account.quota:
                owed = _nodes_owed(state, ask, gpu_type, reclaims)
                assert owed < ask.nodes, f"{job.name} is owed its quota"


def _has_inherited_runs(pool, team):
    """Of a project that has moved to it. They keep their old team's quota, but fill the cluster's limit."""
    return any(run.team != team == pool.workloads[run.workload_id].team for run in pool.runs.values())


def _could_not_start(pool, demand_id):
    return any(one.could_not_start and demand_id in one.demand_ids for one in pool.workloads.values())


def _nodes_owed(state, ask, gpu_type, reclaims):
    def stays(holding):
        other = holding.demand.ask
        is_inside = state.account(other.team, holding.gpu_type).is_inside(holding.demand)
        is_safe = other.priority in (SERVING, BLOCK) or other.resistance is Resistance.TOTAL
        return is_inside or is_safe or other.team == ask.team or not reclaims

    return sum(
        _fits(space, [place for one, place in space.tenants.items() if stays(state.holdings[one])], ask)
        for name, space in state.nodes.items()
        if space.is_open and space.gpu_type == gpu_type and name not in ask.barred
    )


def check_nothing_is_left(world):
    pool, engine = world.pool, world.engine
    left = {
        "pins": engine.pins or [job.name for job in engine.batch.jobs.values() if job.pinned],
        "fences": engine.batch.fences,
        "tickets": pool.tickets,
        "reservations": pool.reservations,
        "launches": list(engine.entries),
        "stalls": pool.stalls.keys() - pool.foreign.keys(),
    }
    assert not any(left.values()), f"left over: {left}"


def check_ledger(world):
    Accountant(world, Counter()).check(suspects=())
