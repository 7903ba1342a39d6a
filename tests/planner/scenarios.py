"""Small scenarios for the simulator. Times are in minutes."""

from gpupool.domain.priority import Priority
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import MINUTE_MS
from gpupool.planner.replay.scenario import Jobs, Scenario, Service
from gpupool.policy.demand import SERVING, Ask


def job(submit, duration, gpus=8, team="a", priority="normal", **more):
    ask = Ask(team, Priority(priority).level, gpus, gpu_type="gpu", grace_ms=MINUTE_MS, **more)
    return round(submit * MINUTE_MS), round(duration * MINUTE_MS), ask


def service(steps, gpus=1, guarantee=None, cold_start=0, **endpoint):
    """With the keys of an endpoint, its loads are requests in flight. Without, they are replicas."""
    ask = Ask("serve", SERVING, gpus, gpu_type="gpu", guarantee=guarantee, siblings="chat")
    spec = EndpointSpec(kind="endpoint", name="chat", command="x", **endpoint) if endpoint else None
    times_ms = [minute * MINUTE_MS for minute in steps]
    return Service("chat", ask, times_ms, list(steps.values()), spec, cold_start * MINUTE_MS)


def scenario(*jobs, length=1000, pool=None, node_gpus=8, **more):
    return Scenario(
        length_ms=length * MINUTE_MS,
        node_gpus=node_gpus,
        gpu_type="gpu",
        pool=PoolSpec.model_validate(pool or {}),
        jobs=Jobs(*zip(*sorted(jobs, key=lambda one: one[0]), strict=True)),
        **more,
    )


def minutes(*times_ms):
    return [time_ms / MINUTE_MS for time_ms in times_ms]
