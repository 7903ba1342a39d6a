"""What a new policy does to live work."""

import pytest

from gpupool.domain.errors import Conflict, InvalidInput
from gpupool.domain.units import MINUTE_MS
from tests.simulation.world import ADMIN, World, make_nodes


def guarantee(**keys):
    return {"kind": "pool", "guarantees": {"g": {"gpus": 2, "gpu_type": "h100", **keys}}}


def team(highest="normal", project="llm"):
    return {"kind": "pool", "teams": {"t": {"projects": [project], "max_priority": highest}}}


@pytest.mark.parametrize("change", [{"block": 2}, {"block": 2, "gpus": 4}, {"gpu_type": "a100"}])
def test_blocks_cannot_change_shape_under_work(change):
    world = World(make_nodes(1, 4) + make_nodes(1, 2, "a100", "m"), guarantee())
    for name in ("one", "two"):
        world.job(name, guarantee="g", work_s=30)
    with pytest.raises(Conflict, match="while work runs in it: 'one', 'two'"):
        world.apply(guarantee(**change))
    world.advance(MINUTE_MS)
    assert (world.apply(guarantee(**change)).action, world.events("evicted")) == ("updated", [])


def test_a_guarantee_that_shrinks_under_work_warns_and_evicts_nothing():
    world = World(make_nodes(1, 4), guarantee())
    for name in ("one", "two"):
        world.job(name, guarantee="g")
    assert world.apply(guarantee(gpus=3)).warnings == []
    assert world.apply(guarantee(gpus=2)).warnings == []
    (warning,) = world.apply(guarantee(gpus=1)).warnings
    (shared,) = [name for name in ("one", "two") if world.show(name).runs[0].standing == "borrowed"]
    assert f"in use by '{shared}':" in warning
    assert world.states() == {"one": "running", "two": "running"}


def test_new_runs_of_live_work_follow_max_priority_down_and_up_again():
    world = World(make_nodes(1, 2), team("serving"))
    world.job("train", project="llm")
    chat = world.endpoint("chat", project="llm", priority="serving", replicas={"min": 1, "max": 2})
    world.apply(team("normal"))
    world.gateway.load = {chat.id: 99}
    world.advance(MINUTE_MS)
    assert (world.show("chat").priority, world.states()["train"]) == ("normal", "running")
    world.apply(team("serving"))
    world.advance(MINUTE_MS)
    assert (world.show("chat").ready_replicas, world.states()["train"]) == (2, "waiting")


def test_asking_about_an_unknown_project_says_so_unless_it_once_ran_work():
    world = World(make_nodes(1, 1), team(project="old"))
    world.job("train", project="old", work_s=1)
    world.advance(MINUTE_MS)
    world.apply(team())
    assert [job.name for job in world.plane.workloads(10, "old")] == ["train"]
    assert world.plane.workloads(10, "llm") == []
    for ask in (lambda: world.plane.workloads(0, "lm"), lambda: world.plane.show(ADMIN, "train", "lm")):
        with pytest.raises(InvalidInput, match=r"unknown project 'lm'\. Did you mean 'llm'\?"):
            ask()


def test_a_mount_of_live_work_cannot_be_withdrawn():
    world = World(make_nodes(1, 1), {"containers": {"allowed_mounts": ["/data"]}})
    world.job("train", image="trainer", mounts=["/data/set"])
    with pytest.raises(Conflict, match=r"job 'train' is live.*/data/set may only be read"):
        world.apply({"kind": "pool", "containers": {"allowed_mounts": ["/data:ro"]}})


def test_a_policy_that_is_only_a_fragment_says_what_it_removes():
    world = World(
        make_nodes(1, 4), {"teams": {"t": {"projects": ["default"]}}, "guarantees": {"g": {"gpus": 1}}}
    )
    (warning,) = world.apply({"kind": "pool", "idle": {"warn_after": "1h"}}, dry_run=True).warnings
    assert warning.endswith("removes all `teams`, `guarantees`")
