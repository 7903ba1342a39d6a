"""Endpoints through the real control plane, over a simulated engine and gateway."""

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation.world import World, make_nodes

GUARANTEED = {"guarantees": {"g": {"gpus": 2}}}
SCALING = {"replicas": {"min": 1, "max": 4}, "target_concurrency": 10, "scale_down_after": "5m"}


def standings(world):
    return sorted(run.standing for run in world.show("chat").runs if run.standing)


def test_replicas_fill_the_guarantee_then_evict_and_the_spill_leaves_first():
    world = World(make_nodes(1, 4), GUARANTEED)
    world.job("train", gpus=2)
    chat = world.endpoint("chat", guarantee="g", **SCALING)
    world.gateway.load = {chat.id: 25}
    world.advance(MINUTE_MS)
    assert (standings(world), world.states()["train"]) == (
        ["borrowed", "guaranteed", "guaranteed"],
        "waiting",
    )
    assert len(world.gateway.routes.endpoints[0].replicas) == 3
    world.gateway.load = {chat.id: 15}
    world.advance(6 * MINUTE_MS)
    assert (standings(world), world.states()) == (["guaranteed"] * 2, {"train": "running", "chat": "ready"})


def test_a_scale_up_that_finds_no_room_degrades_the_endpoint_and_never_ends_it():
    world = World(make_nodes(1, 1))
    chat = world.endpoint("chat", **SCALING)
    world.gateway.load = {chat.id: 99}
    world.advance(HOUR_MS)
    shown = world.show("chat")
    assert (shown.state, shown.reason_code, shown.ready_replicas) == ("degraded", "capacity", 1)


def test_it_scales_to_zero_and_back():
    world = World(make_nodes(1, 1))
    chat = world.endpoint("chat", replicas={"min": 0, "max": 1})
    assert chat.state == "idle"
    for load, state in ((1, "ready"), (0, "idle")):
        world.gateway.load = {chat.id: load}
        world.advance(6 * MINUTE_MS)
        assert world.show("chat").state == state


def test_an_update_never_lowers_capacity_and_ends_inside_the_guarantee():
    world = World(make_nodes(1, 3), GUARANTEED)
    world.endpoint("chat", guarantee="g", replicas=2)
    world.advance(MINUTE_MS)
    assert world.endpoint("chat", guarantee="g", replicas=2, env={"V": 2}).state == "updating"
    for _ in range(60):
        world.advance(1000)
        assert world.show("chat").ready_replicas >= 2
    assert (world.show("chat").state, standings(world)) == ("ready", ["guaranteed"] * 2)
    assert [process.launch.env.get("V") for process in world.engine.live] == ["2", "2"]


@pytest.mark.parametrize(("gpus", "env"), [(2, {"NEVER_READY": 1}), (1, {"V": 2})])
def test_an_update_that_fails_or_has_no_room_leaves_the_old_version_serving(gpus, env):
    world = World(make_nodes(1, gpus))
    world.endpoint("chat")
    world.advance(MINUTE_MS)
    world.endpoint("chat", env=env)
    world.advance(HOUR_MS)
    shown = world.show("chat")
    assert (shown.state, shown.ready_replicas, shown.runs[0].state) == ("updating", 1, "ready")


def test_a_broken_endpoint_can_be_mended_on_a_full_pool():
    world = World(make_nodes(1, 1))
    world.endpoint("chat", env={"NEVER_READY": 1})
    world.endpoint("chat")
    world.advance(MINUTE_MS)
    assert world.show("chat").state == "ready"


def test_a_change_of_scaling_alone_restarts_nothing():
    world = World(make_nodes(1, 4))
    world.endpoint("chat")
    world.endpoint("chat", models=["other"], **SCALING)
    world.advance(MINUTE_MS)
    assert (len(world.engine.history), world.gateway.routes.endpoints[0].models) == (1, ("other",))


def test_a_minimum_that_can_never_fit_is_refused():
    with pytest.raises(InvalidInput, match="at least 5 replicas of 1 GPU, and the pool has room for 4"):
        World(make_nodes(1, 4), GUARANTEED).endpoint("chat", guarantee="g", replicas=5)
