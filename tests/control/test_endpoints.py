"""Endpoints through the real control plane, over a simulated engine and gateway."""

import pytest

from gpupool.control.endpoints.load_watch import LoadWatch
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


def test_a_schedule_raises_the_minimum_by_the_pools_clock_and_load_can_go_above_it():
    world = World(make_nodes(1, 4), {"timezone": "Europe/Oslo"})  # It is Thursday, 01:00.
    office = {"days": "mon-fri", "from": "08:30", "to": "17:00", "min": 3}
    chat = world.endpoint("chat", schedules={"office": office}, **SCALING)
    counts = []
    for minutes, load in ((449, 0), (2, 0), (10, 40), (10, 0), (490, 0), (16 * 60, 0), (24 * 60, 0)):
        world.gateway.load = {chat.id: load}
        world.advance(minutes * MINUTE_MS)
        counts.append(world.show("chat").ready_replicas)
    assert counts == [1, 3, 4, 3, 1, 3, 1]
    assert world.events("scaled")[0].message == "from 1 to 3 replicas, by schedule office"


def test_a_schedule_that_can_never_fit_is_refused():
    launch = {"from": "2026-03-01", "to": "2026-03-02", "min": 4}
    with pytest.raises(InvalidInput, match="at least 4 replicas of 1 GPU, and the pool has room for 3"):
        World(make_nodes(1, 3)).endpoint("chat", schedules={"launch": launch}, **SCALING)


def test_a_load_that_swings_never_makes_the_count_flap():
    world = World(make_nodes(1, 4))
    chat = world.endpoint("chat", **SCALING)
    for minute in range(60):
        world.gateway.load = {chat.id: 21 if minute % 4 == 0 else 0}
        world.advance(MINUTE_MS)
    assert (len(world.engine.history), len(world.events("scaled"))) == (3, 1)


def test_a_dead_replica_degrades_the_endpoint_and_never_ends_it():
    world = World(make_nodes(1, 2))
    world.endpoint("chat", replicas=2)
    for _ in range(30):
        world.advance(MINUTE_MS)
        world.engine.crash(world.engine.live[0])
        world.settle()
        assert world.show("chat").state == "degraded"
        world.engine.lose(world.engine.live[0])
    world.advance(10 * MINUTE_MS)
    assert (world.show("chat").state, world.show("chat").ready_replicas) == ("ready", 2)


@pytest.mark.parametrize(("failing", "runs"), [(1, ["stopped", "ready", "ready"]), (2, ["ready", "ready"])])
def test_a_replica_that_goes_on_failing_is_replaced_in_its_own_room_unless_all_fail(failing, runs):
    world = World(make_nodes(1, 2))
    world.job("older", gpus=2, work_s=1)
    world.advance(MINUTE_MS)
    world.endpoint("chat", replicas=2)
    world.job("train")
    world.advance(MINUTE_MS)
    world.gateway.failing_runs = {run.id for run in world.show("chat").runs[:failing]}
    world.advance(MINUTE_MS // 2)
    assert (world.show("chat").state, world.show("chat").reason_code) == ("degraded", "failing")
    world.advance(HOUR_MS)
    assert [run.state for run in world.show("chat").runs] == runs


def test_a_model_name_that_is_taken_and_a_schedule_that_is_past_get_a_warning():
    world = World(make_nodes(1, 2))
    world.endpoint("blue", models=["m"])
    green = {"kind": "endpoint", "name": "green", "command": "serve", "models": ["m"]}
    assert "endpoint 'blue' also serves the model 'm'" in world.apply(green).warnings[0]
    past = {"launch": {"from": "2025-01-01", "to": "2025-01-02", "min": 1}}
    assert world.apply(green | {"models": ["n"], "schedules": past}).warnings == [
        "schedule 'launch' is in the past"
    ]


def test_only_a_load_that_needs_another_count_of_replicas_wakes_the_loop():
    world = World(make_nodes(1, 4))
    chat, watch = world.endpoint("chat", **SCALING), LoadWatch(world.pool, world.gateway)

    def wakes(load):
        world.gateway.load = {chat.id: load} if load else {}
        return watch.has_news()

    assert [load for load in (1, 9, 10, 11, 20, 3, 0, 40, 400) if wakes(load)] == [1, 11, 3, 0, 40]
    world.endpoint("chat", **SCALING | {"target_concurrency": 100})
    assert [wakes(399), wakes(398)] == [True, False]
    world.gateway.failing_runs = {"some-run"}
    assert wakes(398)
