"""The promises and the eviction rules, worked out from the record and from the engine's truth."""

from collections import Counter

from gpupool.control.views.pool_views import node_infos
from gpupool.domain.node import NodeState
from gpupool.domain.priority import Priority
from gpupool.domain.run import StopCause
from gpupool.domain.workload import workload_id_of
from gpupool.policy.demand import Phase
from gpupool.policy.outcome import NOT_FOUND
from tests.support.fingerprint import fingerprint

SERVING = Priority.SERVING.level


def gpus_of(placements):
    return {(placement.node, index) for placement in placements for index in placement.gpus}


def guaranteed_gpus(pool):
    blocks = (one for one in pool.reservations.values() if one.expires_ms is None)
    return {gpu: block.demand_id.split(":")[1] for block in blocks for gpu in gpus_of(block.placements)}


def level_of(pool, demand_id):
    workload = pool.workloads.get(workload_id_of(demand_id))
    return SERVING + 1 if workload is None else workload.priority.level


def checked_cycle(world, cycle, contested_nodes=frozenset):
    """`contested_nodes` gives those on which the pool is not alone, and so cannot keep a claim."""
    pool = world.pool
    with pool.reading():
        claims = {name: one for name, one in pool.reservations.items() if one.expires_ms is not None}
        causes = {run.id: run.stop_cause for run in pool.runs.values()}
    due_ms = cycle()
    if pool.engine_problem is None:
        check_guarantees(world)
        check_routes(world)
        _check_claims_are_kept(world, claims, contested_nodes())
        for run in pool.runs.values():
            if run.stop_cause is StopCause.EVICTED and causes.get(run.id) is None:
                _check_eviction(world, run, causes)
    return due_ms


def check_guarantees(world):
    guaranteed = guaranteed_gpus(world.pool)
    for process in world.engine.live:
        if process.is_exam:
            assert not process.gpus & guaranteed.keys(), f"{process.launch.name} is on a guarantee's GPU"
            continue
        run = world.pool.runs[process.launch.run_id]
        for gpu in process.gpus & guaranteed.keys():
            assert run.guarantee == guaranteed[gpu], f"{process.launch.name} is on a GPU of {guaranteed[gpu]}"
            assert run.stop_cause is not StopCause.EVICTED, (
                f"{process.launch.name} was evicted from a guarantee"
            )


def check_routes(world):
    """The gateway has every replica that serves, so it needs no control plane to go on."""
    routed = {one.run_id for endpoint in world.gateway.routes.endpoints for one in endpoint.replicas}
    for run in world.pool.runs.values():
        if run.address and not world.pool.workloads[run.workload_id].stopped_by:
            assert run.id in routed, f"the gateway has no route to {run.id}"


def _check_claims_are_kept(world, claims, contested):
    """Freed GPUs wait for the run that they were freed for."""
    pool = world.pool
    for demand_id, claim in claims.items():
        if demand_id not in pool.state.queue.demands or claim.expires_ms <= world.pool.now_ms:
            continue
        if not pool.state.queue.demands[demand_id].ask.evicts:
            continue  # A sibling could not start, so the endpoint gave up its claims.
        nodes = {placement.node for placement in claim.placements}
        if nodes & contested or any(pool.nodes[node].state is not NodeState.READY for node in nodes):
            continue
        holders = [*pool.reservations.values(), *pool.runs.values()]
        near = [one for one in holders if nodes & {placement.node for placement in one.placements}]
        is_overdue = any(
            (getattr(one, "deadline_ms", None) or world.pool.now_ms) < world.pool.now_ms for one in near
        )
        outranked = any(level_of(pool, one.demand_id) > level_of(pool, demand_id) for one in holders)
        assert is_overdue or outranked, f"{pool.name_of(demand_id)} lost the GPUs that were freed for it"


def _check_eviction(world, victim, causes_before):
    """Nothing is evicted unless a newcomer that may do so then has its place."""
    pool = world.pool
    assert victim.priority is not Priority.SERVING or "guarantee" in victim.detail
    fresh = [one for one in pool.reservations.values() if one.since_ms == victim.stop_ms]
    fresh += [run for run in pool.runs.values() if run.id not in causes_before]
    assert fresh, f"{victim.id} was evicted for nobody"
    for workload in pool.workloads.values():
        if workload.kind == "job" and victim.detail.startswith(f"evicted by {workload.name} ("):
            assert not _cannot_start(world, workload), f"{workload.name} cannot start, and evicted again"
    if "quota of team" in victim.detail:
        assert not victim.detail.endswith(f"team {victim.team})"), "a team reclaimed from itself"
        assert victim.stop_ms - victim.decided_ms >= pool.spec.eviction.min_runtime_ms
    elif "priority" in victim.detail:
        assert Priority(victim.detail.rpartition("(")[2].split()[0]).level > victim.priority.level


def _cannot_start(world, job):
    last = world.engine.history.get(f"{job.id}-{job.attempts - bool(world.pool.runs_of(job.id))}")
    return last is not None and last.task.exit_code == NOT_FOUND


def check_state(world):
    """What events made of the state is what a start from the store makes of it. Waiting work says why."""
    if world.pool.engine_problem is not None:
        return
    with world.pool.reading():
        rebuilt = world.new_pool().state
        for name, holding in world.pool.state.holdings.items():
            if holding.phase is Phase.STUCK:
                rebuilt.mark_stuck(name)  # as the first decision would
        if not world.pool.paused:
            live, fresh = fingerprint(world.pool.state), fingerprint(rebuilt)
            for part in live:
                assert live[part] == fresh[part], f"{part} differ: {live[part]} and, rebuilt, {fresh[part]}"

    for workload in world.plane.workloads():
        if workload.state == "waiting":
            assert workload.reason
            assert workload.reason_code not in (None, "queued")
    status_gpus = Counter(device.workload_id for node in node_infos(world.pool) for device in node.devices)
    assert status_gpus.total() - status_gpus[None] == sum(run.gpus for run in world.pool.runs.values())


def check_at_rest(world):
    """Guarantees are whole, and no team under its quota waits for GPUs that others borrow."""
    pool = world.pool
    held = Counter(guaranteed_gpus(pool).values())
    assert held == {name: guarantee.gpus for name, guarantee in pool.spec.guarantees.items()}
    guaranteed = guaranteed_gpus(pool)
    shared = [run for run in pool.runs.values() if not gpus_of(run.placements) & guaranteed.keys()]
    for job in pool.workloads.values():
        if (
            job.kind != "job"
            or job.indices
            or job.is_held_back
            or pool.runs_of(job.id)
            or job.spec.cpus is not None
            or _cannot_start(world, job)
        ):
            continue
        for gpu_type in {node.gpu_type for node in pool.nodes.values()}:
            if job.spec.gpus.gpu_type in (None, gpu_type):
                runs = [run for run in shared if run.gpu_type == gpu_type]
                assert not _could_reclaim(pool, job, gpu_type, runs, guaranteed), (
                    f"{job.name} is owed its quota"
                )


def _could_reclaim(pool, job, gpu_type, runs, guaranteed):
    wanted = job.spec.gpus.gpus * job.spec.nodes
    quota_left = {name: team.quota_of(gpu_type) for name, team in pool.spec.teams.items()}
    own = sum(run.gpus for run in runs if run.team == job.team)
    if not wanted or own + wanted > quota_left.get(job.team, 0):
        return False
    taken, hogged = set(guaranteed), set()
    for run in sorted(
        runs,
        key=lambda run: (-run.priority.level, pool.workloads[run.workload_id].submitted_ms, run.demand_id),
    ):
        is_inside = 0 < run.gpus <= quota_left.get(run.team, 0)
        quota_left[run.team] = quota_left.get(run.team, 0) - (run.gpus if is_inside else 0)
        if is_inside or run.team == job.team or run.priority is Priority.SERVING:
            taken |= gpus_of(run.placements)
            hogged |= {one.node for one in run.placements if _has_more_than_its_share(pool, one)}
    held = _held_against(pool, job, gpu_type)
    nodes = [
        node for node in pool.nodes.values() if node.gpu_type == gpu_type and node.name not in hogged | held
    ]
    free = [sum((node.name, index) not in taken for index in range(len(node.gpu_ids))) for node in nodes]
    return sum(count >= job.spec.gpus.gpus for count in free) >= job.spec.nodes


def _has_more_than_its_share(pool, placement):
    node = pool.nodes[placement.node]
    return placement.millicpus * len(node.gpu_ids) > node.millicpus * len(placement.gpus)


def _held_against(pool, job, gpu_type):
    """Rule 2 lets an older job keep nodes, unless it would only borrow them from another team."""
    hold = pool.state.holds.get(gpu_type)
    if hold is None or hold.demand.ask.priority < job.priority.level:
        return set()
    ask = hold.demand.ask
    has_quota = pool.state.account(ask.team, gpu_type).would_be_inside(hold.demand)
    is_equal = (ask.team, ask.priority) == (job.team, job.priority.level)
    return hold.nodes if has_quota or is_equal or ask.priority == SERVING else set()


def check_endings(world):
    """Each job ended as its process did, at the time it did; only true failures used up retries."""
    failures = Counter()
    for process in world.engine.history.values():
        task = process.task
        if task.exit_code and task.signalled_ms is None and not task.timed_out:
            failures[process.launch.workload_id] += 1
    for job in world.store.ended_workloads(1_000_000, None):
        if job.kind != "job" or job.indices:
            continue
        assert (job.final_state == "succeeded") == (job.id in world.engine.finished), job
        if job.final_state == "succeeded":
            finished_ms = world.engine.finished[job.id]
            assert job.exit_code == 0
            assert job.ended_ms == finished_ms or world.doubt_ms(finished_ms), (
                f"{job.name} ended at another time"
            )
        if job.reason_code == "exit_status":
            assert failures[job.id] > job.spec.retries
        assert job.failures <= failures[job.id]


def check_flows(world):
    """No job began before what it waits for, and an array ran each task, and no more at once than it may."""
    jobs = {
        one.id: one for one in (*world.store.ended_workloads(10**6, None), *world.pool.workloads.values())
    }
    named = {one.name: one for one in jobs.values()}
    for job in (one for one in jobs.values() if one.kind == "job"):
        if job.indices and job.final_state == "succeeded":
            done = sum(jobs[one].array_id == job.id for one in world.engine.finished if one in jobs)
            assert done == len(job.indices), f"array {job.name} succeeded without all of its tasks"
        if job.reason_code == "dependency_failed":
            assert any(named[one].final_state != "succeeded" for one in job.spec.after)


def check_launch(world, launch):
    """As a job is handed to the engine."""
    pool, engine = world.pool, world.engine
    job = pool.workloads.get(launch.workload_id)
    if job is None or job.kind != "job":
        return
    for name in job.spec.after:
        ran = [
            one.launch.workload_id for one in engine.history.values() if one.launch.name.split("+")[0] == name
        ]
        assert ran, f"{job.name} began before {name} had run"
        assert engine.finished.keys() >= set(ran), f"{job.name} began before {name} had succeeded"
    if job.array_id and job.spec.max_parallel:
        others = {
            one.launch.workload_id for one in engine.live if one.launch.workload_id.startswith(job.array_id)
        }
        assert len(others | {job.id}) <= job.spec.max_parallel, f"{job.name} is one task too many"


def check_endpoints_serve(world):
    """At rest, no update is under way unless it lacks room, and what the load calls for runs or waits."""
    pool, loads = world.pool, world.gateway.load
    for endpoint in (pool.workloads[one] for one in pool.endpoint_ids):
        spec, runs = endpoint.serving, pool.runs_of(endpoint.id)
        if "NEVER_READY" in spec.env:
            continue
        waiting = [one for one in endpoint.demand_ids if one in pool.state.queue.demands]
        assert waiting or all(one.revision == endpoint.revision for one in runs), (
            f"{endpoint.name} is half updated"
        )
        called_for = -(-(loads or {}).get(endpoint.id, 0) // spec.target_concurrency)
        wanted = min(max(called_for, spec.replicas.min), spec.replicas.max)
        assert waiting or len(runs) >= wanted, f"{endpoint.name} has too few replicas"
        for run in runs:
            spans = world.store.spans_of([f"run/{run.id}"])
            assert all(one.end_ms or one.fact.priority == run.priority for one in spans), (
                f"the ledger has another priority for {run.id}"
            )
