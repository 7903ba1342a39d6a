"""Changing a live endpoint, and versions of it that do not work."""

from dataclasses import replace

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation.world import World, make_nodes

BROKEN = {"CANNOT_START": 1}
NEVER_MAKES_WAY = {"queue_timeout": "10s"}
CHAT = {"kind": "endpoint", "name": "chat", "command": "serve", "env": {"SAVE_MS": 1000}}


def serving(gpus, policy=None, **spec):
    world = World(make_nodes(1, gpus), policy)
    world.shell = {"PATH": "/first"}
    world.endpoint("chat", **spec)
    world.advance(MINUTE_MS)
    return world


def test_an_endpoint_that_cannot_start_evicts_once_says_why_and_evicts_again_when_mended():
    world = World(make_nodes(1, 1))
    world.job("train")
    world.endpoint("chat", priority="serving", env=BROKEN)
    world.advance(HOUR_MS)
    world.restart()
    world.advance(HOUR_MS)
    assert (len(world.events("evicted")), world.states()["train"]) == (1, "running")
    assert world.show("chat").reason.endswith("its last run could not start: no such program")
    world.endpoint("chat", priority="serving")
    world.advance(MINUTE_MS)
    assert world.states() == {"train": "waiting", "chat": "ready"}


def test_a_job_that_cannot_start_evicts_once_however_many_retries_it_has():
    world = World(make_nodes(1, 1))
    world.job("train")
    world.job("broken", priority="high", starts=False, retries=100)
    world.advance(HOUR_MS)
    assert (len(world.events("evicted")), world.states()["train"]) == (1, "running")


def test_a_pause_names_the_problem_and_one_good_start_restores_the_right_to_evict():
    world = World(make_nodes(1, 2))
    world.job("train")
    start = world.engine.start
    world.engine.start = lambda launch: start(replace(launch, env=BROKEN))
    chat = world.endpoint("chat", priority="serving", replicas={"min": 1, "max": 2})
    assert (chat.reason_code, chat.reason.endswith("no such program")) == ("backoff", True)
    world.engine.start, world.gateway.load = start, {chat.id: 99}
    world.advance(MINUTE_MS)
    assert (world.show("chat").ready_replicas, world.states()["train"]) == (2, "waiting")


@pytest.mark.parametrize(
    ("gpus", "env", "state"),
    [(2, {"NEVER_READY": 1}, "updating"), (2, BROKEN, "ready"), (1, {"V": 2}, "updating")],
)
def test_the_old_version_outlives_a_crash_while_its_successor_is_not_ready(gpus, env, state):
    world = serving(gpus)
    world.endpoint("chat", env=env, **NEVER_MAKES_WAY)
    world.engine.crash(world.engine.live[0])
    world.restart()
    world.advance(MINUTE_MS)
    shown = world.show("chat")
    assert (shown.state, shown.ready_replicas, shown.runs[0].state) == (state, 1, "ready")


def test_a_replica_that_is_down_makes_way_for_a_new_version_on_a_full_pool():
    world = serving(1)
    world.engine.crash(world.engine.live[0])
    world.settle()
    world.endpoint("chat", env={"V": 2})
    world.advance(MINUTE_MS)
    assert [run.state for run in world.show("chat").runs] == ["stopped", "ready"]


@pytest.mark.parametrize("path", ["/first", "/second"])
@pytest.mark.parametrize("gpus", [1, 2])
def test_going_back_adopts_the_replicas_that_still_run_the_old_spec(gpus, path):
    world = serving(gpus)
    world.endpoint("chat", env={"NEVER_READY": 1}, **NEVER_MAKES_WAY)
    world.advance(MINUTE_MS)
    world.shell = {"PATH": path}
    assert world.endpoint("chat").state == "ready"
    world.advance(MINUTE_MS)
    assert [run.state for run in world.show("chat").runs] == ["ready", "stopped"][:gpus]


def test_another_path_is_an_update_only_while_this_version_has_no_ready_replica():
    world = serving(2)
    world.shell = {"PATH": "/second"}
    assert world.apply(CHAT).action == "unchanged"
    stuck = CHAT | {"env": {"SAVE_MS": 1000, "NEVER_READY": 1}}
    assert [world.apply(stuck).action for _ in range(2)] == ["updated", "unchanged"]
    world.shell = {}
    assert world.apply(stuck).action == "unchanged"
    world.shell = {"PATH": "/third"}
    assert world.apply(stuck).action == "updated"
    world.advance(MINUTE_MS)
    assert [process.launch.env["PATH"] for process in world.engine.live] == ["/first", "/third"]


def test_the_first_path_can_be_restored_after_going_back_from_another_shell():
    world = serving(2)
    world.endpoint("chat", env={"V": 2})
    world.shell = {"PATH": "/second"}
    world.endpoint("chat")
    world.engine.lose(world.engine.live[0])
    world.settle()
    world.shell = {"PATH": "/first"}
    world.endpoint("chat")
    world.advance(MINUTE_MS)
    assert [process.launch.env["PATH"] for process in world.engine.live] == ["/first"]


@pytest.mark.parametrize(("first", "starts"), [({}, 4), ({"NEVER_READY": 1}, 3)])
def test_updating_a_full_guarantee_spills_at_most_one_replica(first, starts):
    world = serving(6, {"guarantees": {"g": {"gpus": 3}}}, guarantee="g", replicas=3, env=first)
    world.endpoint("chat", guarantee="g", replicas=3, env={"V": 2})
    world.advance(HOUR_MS)
    runs = world.show("chat").runs[3:]
    assert (len(runs), [run.standing for run in runs if run.standing]) == (starts, ["guaranteed"] * 3)


@pytest.mark.parametrize("name", ["MASTER_PORT", "PET_NNODES", "GPUPOOL_CHECKPOINT_DIR", "PWD", "PORT"])
def test_variables_that_the_pool_sets_are_refused(name):
    with pytest.raises(InvalidInput, match=f"{name} is set by the pool"):
        World(make_nodes(1, 1)).endpoint("chat", env={name: 1})


def test_a_job_may_set_a_port_and_the_variables_that_have_defaults():
    env = {"PORT": 80, "PET_SHUTDOWN_TIMEOUT": 5, "GPUPOOL_URL": "x"}
    job = {"kind": "job", "name": "train", "command": "train", "env": env}
    assert World(make_nodes(1, 1)).apply(job).action == "created"


def test_work_whose_image_fails_to_come_after_a_while_evicts_only_once():
    world = World(make_nodes(1, 1))
    world.job("train")
    world.job("broken", priority="high", retries=100)
    for _ in range(10):
        world.advance(10_000)
        for process in world.engine.live:
            if process.launch.name == "broken":
                process.task = replace(
                    process.task, ended_ms=world.now_ms, exit_code=127, problem="no such image"
                )
    assert (len(world.events("evicted")), world.states()["train"]) == (1, "running")
