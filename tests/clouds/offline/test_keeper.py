"""The keeper's own work in a cloud, through the real drivers."""

import itertools
from collections import Counter

import pytest

from gpupool.cluster.keeper import keeper, remedies
from gpupool.domain.errors import Conflict
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from gpupool.providers.cloud import MAX_USER_DATA_BYTES
from gpupool.providers.protocol import Request
from tests.support.clouds.launching import a_launch
from tests.support.clouds.world import END_MS, World
from tests.support.keeping import Rig

SETTINGS = {"region": "eu-west-1", "subnet": "subnet-01", "image": "ami-01", "instance_profile": "head"}
BOTH_READY = {"lab-001": "ready", "lab-002": "ready"}
RENT = {"max_nodes": 2, "price_per_node_hour": "50", "monthly_budget": "500"}

in_one_cloud = pytest.mark.parametrize("stand_in", ["aws"], indirect=True)


@pytest.fixture
def build(tmp_path, stand_in, world):
    return lambda **spec: Rig.in_a_cloud(tmp_path, stand_in, world, SETTINGS, **spec)


def instance(world, node):
    (found,) = (one for one in world.live if one.tags["gpupool-node"] == node)
    return found


def ask_to_replace(rig, node, rule="xid-79", key="repair-1"):
    return remedies.apply(
        rig.keeper, Request("replace", node, key, "a GPU has fallen off the bus", rule=rule)
    )


def test_a_cluster_fills_its_reservation_through_faults_and_replaces_a_host(build, stand_in, world):
    world.lost_replies, world.failing_operations, world.throttled_requests = 1, 1, 3
    rig = build(nodes=2, spares=1).settle()
    assert (rig.states(), [one.billing for one in world.live]) == (
        BOTH_READY | {"lab-003": "ready"},
        ["reserved"] * 3,
    )
    assert max(len(one.user_data.encode()) for one in world.live) < MAX_USER_DATA_BYTES
    bad = instance(world, "lab-002").host
    for _ in range(2):
        ask_to_replace(rig, "lab-002")
        rig.settle()
    assert world.reported_hosts == ([] if "reports" in stand_in.lacks else [bad])
    assert (instance(world, "lab-002").host != bad, len(world.live), set(rig.states().values())) == (
        True,
        3,
        {"ready"},
    )
    rig.wish({"nodes": 1}, may_remove=True)
    assert (rig.settle().states(), len(world.live)) == (BOTH_READY, 2)


def test_waiting_for_capacity_lasts_days_and_restarts(build, world):
    rig = build().settle()
    world.is_short_of_hosts = True
    ask_to_replace(rig, "lab-001")
    rig.advance(5 * MINUTE_MS, MINUTE_MS)
    waiting = rig.machine("lab-001")
    assert waiting.state in ("waiting-for-capacity", "replacing")
    for _ in range(3):
        rig.restart()
        rig.advance(DAY_MS, 12 * HOUR_MS)
    assert (rig.machine("lab-001").state, rig.machine("lab-001").since) == (waiting.state, waiting.since)
    assert "on-demand" not in [one.billing for one in world.instances.values()]
    world.is_short_of_hosts = False
    for one in (one for one in world.live if one.state == "repairing"):
        world.start(one)
    rig.advance(2 * MINUTE_MS, MINUTE_MS)
    assert rig.settle().states() == BOTH_READY


def test_nodes_are_cleared_for_maintenance_one_at_a_time_and_no_host_is_blamed(build, stand_in, world):
    rig = build().settle()
    if "maintenance" in stand_in.lacks:
        rig.advance(10 * MINUTE_MS, 5 * MINUTE_MS)
        assert (rig.pool.cleared, rig.keeper.problems) == ({}, {})
        return
    rig.now_ms -= rig.now_ms % MINUTE_MS
    for one in world.live:
        one.maintenance_ms = rig.now_ms + 2 * DAY_MS
    rig.advance(20 * HOUR_MS, 10 * HOUR_MS)
    assert (rig.pool.cleared, "due for maintenance" in rig.desk.status().warnings[-1]) == ({}, True)
    rig.advance(10 * HOUR_MS, 5 * HOUR_MS)
    assert [(how, when) for how, when, _ in rig.pool.cleared.values()] == [("replace", "when-idle")]
    rig.advance(17 * HOUR_MS + 30 * MINUTE_MS, 17 * HOUR_MS + 30 * MINUTE_MS)
    assert [when for _, when, _ in rig.pool.cleared.values()] == ["after-checkpoint"] * 2
    for node in list(rig.pool.cleared):
        ask_to_replace(rig, node, rule="")
        del rig.pool.cleared[node]
    assert (rig.settle().states(), world.reported_hosts) == (BOTH_READY, [])
    assert [one.maintenance_ms for one in world.live] == [None, None]


@in_one_cloud
def test_a_crash_at_any_save_launches_nothing_twice(tmp_path, stand_in, world, monkeypatch):
    class Crash(BaseException):
        pass

    def survive(action):
        while True:
            try:
                return action()
            except Crash:
                rig.restart()

    def save(path, data):
        """Every third is lost, and the keeper dies after every fourth that is kept."""
        number = next(saves)
        if number % 3 != offset:
            path.write_bytes(data)
        assert max(Counter(one.tags["gpupool-node"] for one in world.live).values(), default=1) == 1
        if number % 3 == offset or number % 4 == 0:
            raise Crash

    for offset in range(3):  # noqa: B007 - `save` reads it
        vars(world).update(vars(World()) | {"parts": world.parts})
        rig, saves = Rig.in_a_cloud(tmp_path, stand_in, world, SETTINGS), itertools.count(1)
        with monkeypatch.context() as patch:
            patch.setattr(keeper, "write_private", save)
            survive(rig.settle)
            survive(lambda rig=rig: ask_to_replace(rig, "lab-001"))
            assert survive(rig.settle).states() == BOTH_READY
        assert (len(world.instances), len(world.live), len(world.reported_hosts)) == (3, 2, 1)


@in_one_cloud
def test_a_reservation_that_others_fill_is_waited_for(build, stand_in, world):
    others = stand_in.driver("others")
    others.prepare(reservation := others.reservation(stand_in.reservation_id))
    theirs = [others.launch(a_launch(reservation, f"others-{n}")) for n in range(2)]
    rig = build().settle()
    assert sorted(rig.states().values()) == ["ready", "waiting-for-capacity"]
    others.delete(theirs[0].id)
    rig.advance(MINUTE_MS)
    assert rig.settle().states() == BOTH_READY


@in_one_cloud
@pytest.mark.parametrize(
    ("trait", "words"), [({"boots_machines": False}, "did not join in 1h"), ({"gpus": 7}, "7 of the 8 GPUs")]
)
def test_machines_that_do_not_come_up_are_tried_three_times_and_leave_nothing(build, world, trait, words):
    vars(rig := build(nodes=1)).update(trait)
    rig.advance(8 * HOUR_MS, 20 * MINUTE_MS)
    failed = rig.machine("lab-001")
    assert (failed.state, words in failed.reason, len(world.instances), world.live) == ("failed", True, 3, [])
    rig.boots_machines, rig.gpus = True, 8
    assert rig.wish().changes == ["try again to launch lab-001"]
    assert rig.settle().states() == {"lab-001": "ready"}


@in_one_cloud
def test_a_machine_that_vanishes_is_launched_anew_and_its_credential_revoked(build, world):
    rig = build().settle()
    before = dict(rig.pool.live_tokens)
    world.delete(instance(world, "lab-001"))
    rig.advance(5 * MINUTE_MS)
    assert (rig.settle().states(), len(world.live)) == (BOTH_READY, 2)
    assert [node for id, node in before.items() if id not in rig.pool.live_tokens] == ["lab-001"]


@in_one_cloud
def test_nodes_leave_before_a_block_ends_and_none_is_reported(build, stand_in, world):
    stand_in.reservation_fields = {"ReservationType": "capacity-block"}
    rig = build().settle()
    rig.pool.busy.add("lab-001")
    rig.now_ms = END_MS - 70 * MINUTE_MS
    rig.advance(5 * MINUTE_MS, MINUTE_MS)
    assert rig.states() == BOTH_READY
    rig.advance(15 * MINUTE_MS, MINUTE_MS)
    assert (rig.states(), world.live, world.reported_hosts) == ({}, [], [])
    assert [when for _, when, _ in rig.pool.cleared.values()] == ["after-checkpoint"] * 2


@in_one_cloud
def test_scaling_down_takes_the_idle_node_and_waits_for_work_on_a_named_one(build, world):
    rig = build(nodes=3).settle()
    rig.pool.busy = {"lab-001", "lab-003"}
    with pytest.raises(Conflict, match="lab-002"):
        rig.wish({"nodes": 2})
    rig.wish({"nodes": 2}, may_remove=True)
    assert list(rig.settle().states()) == ["lab-001", "lab-003"]
    rig.wish({"nodes": 1}, may_remove=True, remove=("lab-001",))
    rig.advance(HOUR_MS, 10 * MINUTE_MS)
    assert (rig.states()["lab-001"], len(world.live)) == ("draining", 2)
    rig.pool.busy.remove("lab-001")
    assert (list(rig.settle().states()), len(world.live)) == (["lab-003"], 1)


@in_one_cloud
def test_without_autoscaling_nothing_grows(build, world):
    rig = build(nodes=1).settle()
    rig.pool.waiting = [8, 8]
    rig.advance(HOUR_MS, 10 * MINUTE_MS)
    assert len(world.instances) == 1


@in_one_cloud
def test_autoscaling_fills_the_reservation_only_and_shrinks_when_idle(build, world):
    rig = build(nodes=1, autoscale={"max_nodes": 6}).settle()
    rig.pool.waiting = [8] * 10
    rig.advance(MINUTE_MS)
    assert len(world.live) == 1
    rig.advance(10 * MINUTE_MS, MINUTE_MS)
    assert ([one.billing for one in world.live], len(rig.states())) == (["reserved"] * 3, 3)
    rig.pool.waiting, rig.pool.busy = [], {"lab-002"}
    rig.advance(14 * MINUTE_MS, MINUTE_MS)
    assert len(world.live) == 3
    rig.advance(10 * MINUTE_MS, MINUTE_MS)
    assert rig.states() == BOTH_READY


@in_one_cloud
def test_on_demand_nodes_stay_within_their_cap_and_budget(build, world):
    rig = build(nodes=3, autoscale={"max_nodes": 9, "on_demand": RENT}).settle()
    rig.pool.waiting, rig.pool.busy = [8] * 10, {"lab-004", "lab-005"}
    billed_minutes, most = 0, 0
    for _ in range(100):
        rig.advance(4 * MINUTE_MS, 4 * MINUTE_MS)
        rented = sum(one.billing == "on-demand" for one in world.live)
        billed_minutes, most = billed_minutes + 4 * rented, max(most, rented)
    assert (most, rented, len(world.live)) == (2, 0, 3)
    assert 450 < billed_minutes * 50 / 60 <= 500
    assert rig.desk.status().on_demand_spent == pytest.approx(billed_minutes * 50 / 60, abs=8)
    rig.advance(32 * DAY_MS, 32 * DAY_MS)
    rig.advance(5 * MINUTE_MS, MINUTE_MS)
    assert len(world.live) == 5


@in_one_cloud
def test_another_reservation_takes_the_place_of_the_old_ones_nodes(build, stand_in, world):
    rig = build(nodes=1).settle()
    other = next(one.id for one in rig.cloud.reservations() if one.id != stand_in.reservation_id)
    with pytest.raises(Conflict, match="lab-001"):
        rig.wish({"reservation": other})
    verdict = rig.wish({"reservation": other}, may_remove=True)
    assert (verdict.leaving, verdict.launches, rig.keeper.reservation) == (("lab-001",), 1, None)


@in_one_cloud
def test_a_second_machine_of_one_launch_is_deleted(build, world):
    rig = build(nodes=1).settle()
    (first,) = world.live
    world.create(first.tags, "", "reserved", **first.own)
    rig.advance(MINUTE_MS)
    assert world.live == [first]


@in_one_cloud
def test_a_cluster_cannot_move_out_of_sight_of_its_machines(build):
    with pytest.raises(Conflict, match="Put `region` back"):
        build().wish({"aws": SETTINGS | {"region": "us-east-2"}})
