"""The idle policy through the real control plane."""

import pytest

from tests.telemetry.rig import BUSY, IDLE, NO_DATA, MeasuredWorld

POLICY = {"idle": {"warn_after": "1m", "stop_after": "3m"}}


def condition(world, name="job"):
    (listed,) = [one for one in world.plane.workloads(ended=10) if one.name == name]
    shown = world.show(name)
    assert (listed.state, listed.reason) == (shown.state, shown.reason)
    return shown.state, shown.reason_code


def warned_world(nodes=1):
    """Its job is ten seconds from being stopped."""
    world = MeasuredWorld(nodes=nodes, policy=POLICY)
    world.job("job", gpus=2, nodes=nodes)
    world.measure(170)
    assert condition(world) == ("running", "idle")
    return world


def test_it_is_off_by_default():
    world = MeasuredWorld()
    world.job("job")
    world.measure(36_000, step_s=600)
    assert (condition(world), world.events("idle")) == (("running", None), [])


def test_an_idle_job_is_warned_once_and_then_stopped_with_its_grace():
    world = MeasuredWorld(policy=POLICY)
    world.job("job", gpus=2, save_s=20, grace="30s", retries=3)
    world.measure(50)
    assert condition(world) == ("running", None)
    world.measure(120)
    assert [event.message for event in world.events("idle")] == [
        "all its GPUs have been idle for over 1m; "
        "it is stopped at 2026-01-01T00:03:00+00:00 unless it uses one"
    ]
    world.measure(20)
    assert world.show("job").reason == "stopped by the idle policy: all its GPUs were idle for 3m"
    assert world.show("job").state == "stopping"
    world.measure(20)
    assert condition(world) == ("stopped", "idle")


@pytest.mark.parametrize("doing", [BUSY, NO_DATA], ids=["busy", "no data"])
def test_one_moment_of_one_gpu_gives_it_its_whole_time_again(doing):
    world = warned_world(nodes=2)
    world.doing["n1", 1] = doing
    world.measure(10)
    assert condition(world) == ("running", None)
    world.doing["n1", 1] = IDLE
    world.measure(170)
    assert condition(world) == ("running", "idle")


def test_a_silent_node_stops_nothing_and_neither_does_its_return():
    world = warned_world(nodes=2)
    world.measure(600, silent=["n1"])
    assert condition(world) == ("running", None)
    world.measure(170)
    assert condition(world) == ("running", "idle")


def test_a_gap_between_two_looks_of_the_policy_is_noticed():
    world = warned_world()
    readings = world.buffer(300)
    world.telemetry.sink.take("n0", readings[1:], False)
    world.telemetry.watch()
    assert (condition(world), len(world.events("idle"))) == (("running", "idle"), 2)


def test_a_backlog_stops_nothing():
    world = warned_world()
    world.telemetry.sink.take("n0", world.buffer(600), True)
    world.telemetry.watch()
    assert condition(world) == ("running", None)


def test_after_a_restart_a_new_warning_gives_the_whole_difference():
    world = warned_world()
    backlog = world.buffer(600)
    world.restart()
    world.telemetry.sink.take("n0", backlog, False)
    world.telemetry.watch()
    world.measure(110)
    assert (condition(world), len(world.events("idle"))) == (("running", "idle"), 2)
    world.measure(20)
    assert condition(world) == ("stopped", "idle")


def test_endpoints_jobs_without_gpus_and_work_in_guarantees_are_never_stopped():
    world = MeasuredWorld(policy=POLICY | {"guarantees": {"prod": {"gpus": 1}}})
    world.job("guaranteed", guarantee="prod")
    world.endpoint("chat")
    world.job("cpu", gpus=0)
    world.measure(600)
    assert world.states() == {"guaranteed": "running", "chat": "ready", "cpu": "running"}
    assert [(event.subject, event.message) for event in world.events("idle")] == [
        ("guaranteed", "all its GPUs have been idle for over 1m")
    ]


def test_observe_mode_only_warns_and_leaving_it_warns_anew():
    world = MeasuredWorld(policy=POLICY | {"eviction": {"mode": "observe"}})
    world.job("job")
    world.measure(600)
    world.apply({"kind": "pool", **POLICY})
    world.measure(120)
    assert condition(world) == ("running", "idle")
    assert ["is stopped at" in event.message for event in world.events("idle")] == [False, True]
