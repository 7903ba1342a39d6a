"""Plays the workload in the planner's simulator."""

from dataclasses import replace
from pathlib import Path
from random import Random

from benchmarks.fidelity import specs
from benchmarks.fidelity.outcome import Outcome
from benchmarks.fidelity.workload import NODE_GPUS, NODES, Job, Workload, in_flight
from gpupool.domain.priority import Priority
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.units import WEEK_MS
from gpupool.planner.replay.scenario import Jobs, Scenario, Service
from gpupool.planner.replay.simulator import replay
from gpupool.policy.demand import SERVING, Ask

JITTER_MS = 200

_NO_LOGS = Path("/")


def scenario_of(workload: Workload, launch_ms: int) -> Scenario:
    jobs = workload.jobs
    endpoint = EndpointSpec.model_validate(specs.endpoint_spec(_NO_LOGS))
    replica = Ask("product", SERVING, endpoint.gpus.gpus, siblings=specs.ENDPOINT, has_given_way=True)
    return Scenario(
        length_ms=workload.length_ms,
        node_gpus=NODE_GPUS,
        gpu_type="h100",
        pool=PoolSpec.model_validate(specs.pool_spec()),
        jobs=Jobs([job.submit_ms for job in jobs], [job.duration_ms for job in jobs], [*map(_ask_of, jobs)]),
        services=[Service(specs.ENDPOINT, replica, *in_flight(workload.requests), endpoint)],
        checkpoint_every_ms=specs.CHECKPOINT_EVERY_MS,
        launch_ms=launch_ms,
    )


def without_holds(scenario: Scenario) -> Scenario:
    """Smaller work may pass a blocked job for ever, as Slurm lets it while jobs have no time limits."""
    eviction = scenario.pool.eviction.model_copy(update={"hold_after_ms": WEEK_MS})
    return replace(scenario, pool=scenario.pool.model_copy(update={"eviction": eviction}))


def jittered(scenario: Scenario, seed: int) -> Scenario:
    """Each job is a little longer or shorter, as a real pool's delays make it."""
    dice, jobs = Random(seed), scenario.jobs
    durations_ms = [one + dice.randint(-JITTER_MS, JITTER_MS) for one in jobs.duration_ms]
    return replace(scenario, jobs=jobs._replace(duration_ms=durations_ms))


def simulate(scenario: Scenario) -> Outcome:
    played, jobs = replay(scenario, NODES), scenario.jobs
    assert played is not None
    assert not played.stranded
    useful_gpu_ms = sum(
        (scenario.launch_ms + duration_ms) * ask.total_gpus
        for duration_ms, ask in zip(jobs.duration_ms, jobs.asks, strict=True)
    )
    return Outcome(
        job_gpu_s=(useful_gpu_ms + played.lost_gpu_ms) / 1000,
        replica_gpu_s=played.replica_gpu_ms / 1000,
        makespan_s=played.last_end_ms / 1000,
        waits_s=[wait_ms / 1000 for wait_ms in played.waits_ms],
        evictions=played.evictions,
    )


def _ask_of(job: Job) -> Ask:
    spec = JobSpec.model_validate(specs.job_spec(job, _NO_LOGS))
    ask = Ask(job.team, Priority.NORMAL.level, spec.gpus.gpus, spec.nodes)
    return ask._replace(grace_ms=spec.grace_ms, restart_ms=spec.restart_time_ms)
