"""`idle_timeout`, through the real control plane."""

import pytest

from gpupool.control.remote.idleness import Idleness
from tests.telemetry.rig import BUSY, IDLE, NO_DATA, MeasuredWorld


def watch_of(world):
    return Idleness(world.pool, world.telemetry.sink.latest, world.settle, lambda: world.now_ms / 1000)


def state_after(world, watch, seconds):
    for _ in range(seconds // 10):
        world.measure(10)
        watch.watch()
    return world.show("desk").state


@pytest.mark.parametrize("at_rest", [IDLE, NO_DATA], ids=["idle", "not measured"])
def test_a_busy_gpu_a_visit_and_a_restart_each_give_a_job_its_time_anew(at_rest):
    world = MeasuredWorld(gpus=3)
    world.job("desk", gpus=2, idle_timeout="1m"), world.job("other")
    (run,) = world.pool.runs_of(world.show("desk").id)
    world.doing = {("n0", index): BUSY for index in range(3)} | {("n0", run.placements[0].gpus[0]): at_rest}
    watch = watch_of(world)
    assert state_after(world, watch, 200) == "running"
    world.doing["n0", run.placements[0].gpus[1]] = at_rest
    assert state_after(world, watch, 50) == "running"
    watch.note_use(run.id)
    assert state_after(world, watch, 50) == "running"
    watch = watch_of(world)
    assert state_after(world, watch, 60) == "running"
    assert state_after(world, watch, 20) == "stopped"
    assert world.events("stopping")[0].message == "stopped by the idle timeout: nobody used it for 1m"
    assert world.show("other").state == "running"
