"""Updates on a full pool, those that are undone, `restart` and `rollback`."""

import pytest

from gpupool.domain.errors import Conflict, Forbidden, InvalidInput
from gpupool.domain.role import Caller, Role
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation.world import ADMIN, World, make_nodes

POOLS = {
    "with room": (4, None, {}),
    "full": (3, None, {}),
    "a full guarantee": (3, {"guarantees": {"g": {"gpus": 3}}}, {"guarantee": "g"}),
    "at the team's limit": (8, {"teams": {"t": {"projects": ["p"], "limit": 3}}}, {"project": "p"}),
}
OUTCOMES = [({}, "2"), ({"NEVER_READY": 1}, "1"), ({"CANNOT_START": 1}, "1")]
# With starts of 5 s, the least for which the only replica makes way.
HASTY = {"drain_timeout": "20s", "grace": "5s", "queue_timeout": "50s"}


def serving(gpus, /, policy=None, **spec):
    world = World(make_nodes(1, gpus), policy)
    world.endpoint("chat", env={"V": 1}, **spec)
    world.advance(MINUTE_MS)
    return world


def versions(world):
    return [process.launch.env.get("V") for process in world.engine.live if process.launch.service]


def newest(world):
    return [process for process in world.engine.live if process.launch.service][-1]


def fewest_ready(world, seconds, meanwhile=lambda: None):
    counts = []
    for _ in range(seconds):
        meanwhile()
        world.advance(1000)
        counts.append(sum(process.task.ready for process in world.engine.live))
    return min(counts)


@pytest.mark.parametrize(("gpus", "policy", "spec"), POOLS.values(), ids=POOLS)
def test_an_update_goes_through_and_takes_at_most_one_replica_away(gpus, policy, spec):
    world = serving(gpus, policy, replicas=3, **spec)
    world.endpoint("chat", env={"V": 2}, replicas=3, **spec)
    assert fewest_ready(world, 60) == (3 if gpus == 4 else 2)
    assert (world.show("chat").state, versions(world), len(world.engine.history)) == ("ready", ["2"] * 3, 6)
    assert len(world.events("rolled_out")) == 1


@pytest.mark.parametrize("fault", ["never ready", "cannot start", "crashes", "fails requests"])
@pytest.mark.parametrize(("gpus", "policy", "spec"), POOLS.values(), ids=POOLS)
def test_a_failed_update_leaves_the_old_version_serving_also_on_a_full_pool(gpus, policy, spec, fault):
    spec = {"replicas": 3, "ready_timeout": "20s", **spec}
    world = serving(gpus, policy, **spec)
    env = {"never ready": {"NEVER_READY": 1}, "cannot start": {"CANNOT_START": 1}}.get(fault, {})
    world.endpoint("chat", env={"V": 2, **env}, models=["new"], **spec)

    def misbehave():
        for process in world.engine.live:
            if process.launch.env["V"] == "2" and process.task.ready and fault == "crashes":
                world.engine.crash(process)
            elif process.launch.env["V"] == "2" and process.task.ready:
                world.gateway.failing_runs.add(process.launch.run_id)

    assert fewest_ready(world, 60, misbehave) >= (3 if gpus == 4 else 2)
    world.restart()
    world.advance(HOUR_MS)
    shown = world.show("chat")
    assert (shown.state, shown.reason_code, versions(world)) == ("ready", "rolled_back", ["1"] * 3)
    assert (len(world.events("rolled_back")), world.gateway.routes.endpoints[0].models) == (1, ("chat",))
    assert [run.state for run in shown.runs[:3]].count("ready") == (3 if gpus == 4 else 2)


@pytest.mark.parametrize(("env", "version"), OUTCOMES)
def test_waiting_work_cannot_slip_into_the_room_that_a_replica_makes(env, version):
    teams = {"a": {"projects": ["chat"]}, "b": {"projects": ["llm"]}}
    world = serving(2, {"teams": teams}, project="chat", replicas=2)
    world.job("train", project="llm")  # Its team has used less, so it is first in line.
    world.endpoint("chat", env={"V": 2, **env}, project="chat", replicas=2)
    for _ in range(40):
        world.advance(2000)
        world.restart()
        world.advance(4000)
    world.advance(HOUR_MS)
    assert (versions(world), world.states()["train"]) == ([version] * 2, "waiting")


@pytest.mark.parametrize(("env", "version"), OUTCOMES)
def test_other_work_of_its_guarantee_cannot_slip_into_the_block_either(env, version):
    world = World(make_nodes(1, 2), {"guarantees": {"g": {"gpus": 2}}})
    older = world.endpoint("embed", guarantee="g", replicas={"min": 1, "max": 2})
    world.endpoint("chat", env={"V": 1}, guarantee="g")
    world.gateway.load = {older.id: 99}
    world.advance(MINUTE_MS)
    world.endpoint("chat", env={"V": 2, **env}, guarantee="g")
    for _ in range(3):
        world.advance(1500)
        world.pass_unwatched(5000)
        world.restart()
    world.advance(HOUR_MS)
    assert (versions(world), world.show("chat").state) == ([None, version], "ready")


@pytest.mark.parametrize("drain_s", [1, 24])
@pytest.mark.parametrize(("env", "version"), OUTCOMES)
def test_the_only_replica_makes_way_for_no_longer_than_requests_wait(env, version, drain_s):
    world = World(make_nodes(1, 1))
    world.endpoint("chat", env={"V": 1, "SAVE_MS": drain_s * 1000}, **HASTY)
    world.advance(MINUTE_MS)
    world.endpoint("chat", env={"V": 2, "SAVE_MS": 60_000, **env}, **HASTY)
    seconds_down = sum(fewest_ready(world, 1) == 0 for _ in range(120))
    assert (0 < seconds_down < 50, versions(world), world.show("chat").state) == (True, [version], "ready")


def test_the_only_replica_stays_if_it_starts_too_slowly_and_the_reason_gives_the_cure():
    world = World(make_nodes(1, 1))
    world.endpoint("chat", env={"V": 1}, **HASTY)
    world.pass_unwatched(HOUR_MS)
    world.restart()
    world.settle()
    world.endpoint("chat", env={"V": 2}, **HASTY | {"queue_timeout": "49s"})
    world.advance(HOUR_MS)
    shown = world.show("chat")
    assert (shown.state, versions(world)) == ("updating", ["1"])
    assert shown.reason.endswith("Free GPUs, or raise `queue_timeout` to 50s")
    world.endpoint("chat", env={"V": 2}, **HASTY)
    world.advance(MINUTE_MS)
    assert versions(world) == ["2"]


@pytest.mark.parametrize("change", [{"gpus": 1}, {"priority": "low"}])
def test_none_makes_way_for_a_replica_that_would_not_hold_its_room(change):
    world = serving(4, gpus=2, replicas=2)
    world.job("train")
    world.endpoint("chat", env={"NEVER_READY": 1}, replicas=2, **{"gpus": 2} | change)
    world.advance(HOUR_MS)
    assert (versions(world), world.states()["train"]) == (["1", "1"], "waiting")
    assert "smaller or of lower priority" in world.show("chat").reason


def test_an_outage_of_the_control_plane_is_not_held_against_the_new_version():
    world = serving(1, **HASTY)
    world.endpoint("chat", env={"V": 2}, **HASTY)
    world.advance(1500)
    world.pass_unwatched(HOUR_MS)
    world.restart()
    world.advance(MINUTE_MS)
    assert versions(world) == ["2"]


def test_restarts_of_the_control_plane_do_not_take_an_updates_extra_replica_for_need():
    world = serving(8, replicas={"min": 2, "max": 8})
    world.endpoint("chat", env={"V": 2}, replicas={"min": 2, "max": 8})
    for _ in range(3):
        world.restart()
        world.advance(1000)
    assert len(versions(world)) == 3


def test_the_old_version_returns_in_time_if_its_last_replica_is_lost_during_an_update():
    world = serving(2)
    world.endpoint("chat", env={"V": 2, "NEVER_READY": 1})
    world.engine.lose(world.engine.live[0])
    world.advance(5 * MINUTE_MS - 1)
    assert (versions(world), world.show("chat").ready_replicas) == (["1"], 1)


def test_a_version_whose_runner_is_lost_at_every_start_is_undone():
    world = serving(2)
    world.endpoint("chat", env={"V": 2})
    for _ in range(3):
        world.engine.lose(newest(world))
        world.advance(3000)
    assert (versions(world), world.show("chat").reason_code) == (["1"], "rolled_back")


@pytest.mark.parametrize(
    ("verdict", "timeline"),
    [
        ("answering_runs", [["2"], ["2"], ["2"]]),
        (None, [["1", "2"], ["2"], ["2"]]),
        ("suspected_runs", [["1", "2"], ["1", "2"], ["1"]]),
    ],
)
def test_under_light_traffic_the_old_replica_stays_until_the_new_one_has_answered(verdict, timeline):
    world = serving(2)
    world.gateway.load = {world.show("chat").id: 1}
    world.endpoint("chat", env={"V": 2})
    if verdict:
        getattr(world.gateway, verdict).add(newest(world).launch.run_id)
    seen = []
    for duration_ms in (10_000, 10_000, MINUTE_MS):
        world.advance(duration_ms)
        seen.append(versions(world))
    assert seen == timeline


def test_a_policy_cannot_take_away_what_the_old_version_needs_until_the_trial_is_over():
    world = serving(2, {"guarantees": {"g": {"gpus": 1}}}, guarantee="g")
    world.endpoint("chat", env={"V": 2})
    with pytest.raises(Conflict, match="unknown guarantee 'g'"):
        world.apply({"kind": "pool"})
    world.advance(MINUTE_MS)
    assert world.apply({"kind": "pool"}).action == "updated"


def test_no_replica_makes_way_for_one_that_would_not_fit_in_its_room():
    world = serving(2, replicas=2)
    world.endpoint("chat", env={"V": 2}, gpus=2, replicas={"min": 1, "max": 1})
    world.job("train", priority="high")
    world.advance(HOUR_MS)
    assert versions(world) == ["1"]
    assert world.show("chat").reason.endswith("no old replica would leave room for a new one")


def test_one_crash_of_a_new_replica_is_forgiven_and_starts_its_settling_again():
    world = serving(2, settle_time="1m")
    world.endpoint("chat", env={"V": 2}, settle_time="1m")
    world.advance(50_000)
    world.engine.crash(newest(world))
    world.advance(50_000)
    assert versions(world) == ["1", "2"]
    world.advance(20_000)
    assert versions(world) == ["2"]


@pytest.mark.parametrize("fault", ["CANNOT_START", "NEVER_READY"])
def test_an_update_of_an_idle_endpoint_is_judged_once_it_wakes_however_briefly(fault):
    scaling = {"replicas": {"min": 0, "max": 1}, "scale_down_after": "1s"}
    world = World(make_nodes(1, 1))
    chat = world.endpoint("chat", env={"V": 1}, **scaling)
    for load in (1, 0):
        world.gateway.load = {chat.id: load}
        world.advance(MINUTE_MS)
    assert world.endpoint("chat", env={"V": 2, fault: 1}, **scaling).state == "idle"
    for load, duration_ms in ((1, 2000), (0, HOUR_MS), (1, 10_000)):
        world.gateway.load = {chat.id: load}
        world.advance(duration_ms)
    assert (versions(world), world.show("chat").ready_replicas) == (["1"], 1)


def test_the_failure_shows_its_last_lines_to_the_project_until_the_next_apply():
    world = serving(2)
    world.endpoint("chat", env={"V": 2})
    failed = newest(world)
    world.engine.logs[failed.launch.run_id, 0] = b"".join(b"line %d\n" % number for number in range(100_000))
    for _ in range(2):
        world.engine.crash(failed)
        world.advance(1000)
        tail = world.show("chat").log_tail
        assert (tail.attempt, tail.lines) == (2, [f"line {number}" for number in range(99_980, 100_000)])
    assert world.plane.show(Caller("guest", Role.VIEWER), "chat").log_tail is None
    assert world.show("chat").reason == "the last update was undone: replica 2 crashed 2 times: it crashed"
    world.endpoint("chat", env={"V": 1})
    assert (world.show("chat").reason, world.show("chat").log_tail) == (None, None)


def test_rollback_undoes_an_update_under_way_and_otherwise_swaps_the_last_two_versions():
    world = serving(2)
    with pytest.raises(Conflict, match="no earlier version"):
        world.plane.roll_back(ADMIN, "chat")
    world.endpoint("chat", env={"V": 2, "NEVER_READY": 1})
    assert world.plane.roll_back(ADMIN, "chat").state == "ready"
    world.endpoint("chat", env={"V": 3})
    seen = []
    for step in ("restart", "roll_back", "roll_back"):
        world.advance(MINUTE_MS)
        world.restart()
        getattr(world.plane, step)(ADMIN, "chat")
        assert fewest_ready(world, 30) == 1
        seen += versions(world)
    assert seen == ["3", "1", "3"]


def test_restart_replaces_every_replica_without_a_gap_and_leaves_the_spec_as_applied():
    world = serving(3, replicas=2)
    assert world.plane.restart(ADMIN, "chat").state == "updating"
    assert fewest_ready(world, 40) == 2
    assert [run.state for run in world.show("chat").runs] == ["stopped", "stopped", "ready", "ready"]
    chat = {"kind": "endpoint", "name": "chat", "command": "serve", "env": {"SAVE_MS": 1000, "V": 1}}
    assert world.apply(chat | {"replicas": 2}).action == "unchanged"


def test_restart_requeues_a_job_and_brings_an_ended_one_back_under_its_id():
    world = World(make_nodes(1, 1))
    job = world.job("train", work_s=100)
    world.job("next")
    with pytest.raises(Conflict, match="is waiting"):
        world.plane.restart(ADMIN, "next")
    with pytest.raises(InvalidInput, match="is a job"):
        world.plane.roll_back(ADMIN, "train")
    world.plane.stop(ADMIN, "next")
    for act in (world.plane.restart, world.plane.stop, world.plane.restart):
        world.advance(30_000)
        act(ADMIN, "train")
    world.advance(45_000)
    shown = world.show("train")
    assert (shown.id, [run.state for run in shown.runs]) == (job.id, ["stopped", "stopped", "succeeded"])
    assert world.verify().passed


def test_what_has_ended_comes_back_only_if_it_would_be_admitted_and_for_its_own_user():
    world = World(make_nodes(1, 2), {"teams": {"t": {"projects": ["p"], "members": ["ana"]}}})
    chat = world.endpoint("chat", project="p")
    world.advance(MINUTE_MS)
    world.endpoint("chat", project="p", env={"V": 2})
    with pytest.raises(Forbidden, match="only they or an admin"):
        world.plane.roll_back(Caller("ana", Role.MEMBER), "chat")
    world.plane.stop(ADMIN, "chat")
    with pytest.raises(Conflict, match="is being stopped"):
        world.plane.restart(ADMIN, "chat")
    world.advance(MINUTE_MS)
    with pytest.raises(Forbidden, match="only they or an admin"):
        world.plane.restart(Caller("ana", Role.MEMBER), "chat")
    world.plane.restart(ADMIN, "chat")
    assert (world.show("chat").id, world.show("chat").replicas) == (chat.id, 1)
    world.plane.stop(ADMIN, "chat")
    world.advance(MINUTE_MS)
    world.job("chat", project="p")
    with pytest.raises(Conflict, match="already has a live job called 'chat'"):
        world.plane.restart(ADMIN, chat.id)


def test_an_endpoint_that_cannot_start_shows_the_log_of_its_last_try():
    world = World(make_nodes(1, 1))
    world.endpoint("chat", env={"CANNOT_START": 1})
    world.advance(MINUTE_MS)
    shown = world.show("chat")
    assert shown.log_tail.attempt == len(shown.runs) > 1
    world.endpoint("chat")
    world.advance(MINUTE_MS)
    assert world.show("chat").log_tail is None
