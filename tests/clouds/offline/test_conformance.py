"""What every cloud's driver must do, through its real SDK."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from gpupool.domain.errors import Forbidden, InvalidInput, NotFound, PoolError, Unauthenticated, Unavailable
from gpupool.providers.cloud import NoCapacity
from tests.support.clouds.launching import USER_DATA, a_complaint, a_launch, insist
from tests.support.clouds.world import END_MS


@pytest.fixture
def cloud(stand_in):
    return stand_in.driver("lab")


@pytest.fixture
def reservation(cloud, stand_in):
    found = cloud.reservation(stand_in.reservation_id)
    cloud.prepare(found)
    return found


def fill(cloud, reservation):
    return [cloud.launch(a_launch(reservation, f"lab-00{n}")) for n in range(1, reservation.nodes + 1)]


def bring_back(cloud, reservation, id):
    """As a cluster does after `withdraw` and `maintain`."""
    left = cloud.machine(id)
    keeps_machines = type(cloud).__module__.split(".")[2] in ("azure", "gcp", "nebius")
    assert (left is not None and left.state != "deleting") == keeps_machines
    if not keeps_machines:
        return cloud.machine(insist(cloud.launch, a_launch(reservation)).id)
    if left.state == "stopped":
        cloud.start(id)
    return cloud.machine(id)


def test_looking_changes_nothing(cloud, stand_in, world):
    cloud.check()
    found = cloud.reservation(stand_in.reservation_id)
    cloud.reservations(), cloud.shared_parts(found), cloud.fabric_commands(found, 1)
    assert (cloud.machines(), world.changes, world.parts) == ([], 0, {})


def test_refused_credentials_are_named(stand_in):
    with pytest.raises(Unauthenticated, match=r"(?i)credentials|token"):
        stand_in.unauthorized().check()


def test_reservations_are_listed_past_the_first_page(cloud, stand_in, world):
    listed = {one.id: one for one in cloud.reservations()}
    found = listed[stand_in.reservation_id]
    assert found == cloud.reservation(stand_in.reservation_id)
    assert (found.gpu_type, found.node_gpus, found.nodes, found.free_nodes) == ("h100", 8, 3, 3)
    assert (found.end_ms in (END_MS, None), found.hindrance) == (True, "")
    assert found.is_declared == ("listing" in stand_in.lacks)
    assert len(listed) == (1 if found.is_declared else 1 + len(world.other_bookings))


def test_a_wrong_reservation_is_named(cloud, stand_in):
    wrong = stand_in.reservation_id[:-2] + "99"
    with pytest.raises((NotFound, InvalidInput), match=re.escape(wrong[-8:])):
        cloud.reservation(wrong)


@pytest.mark.parametrize("gpu_type", ["h100", "h200", "b200"])
def test_a_node_is_launched_into_the_reservation_and_its_fabric(cloud, stand_in, world, gpu_type):
    world.booking.gpu_type = gpu_type
    cloud = stand_in.driver("lab")
    reservation = cloud.reservation(stand_in.reservation_id)
    cloud.prepare(reservation)
    launch = a_launch(reservation)
    machine = cloud.machine(cloud.launch(launch).id)
    (made,) = world.live
    assert (reservation.gpu_type, reservation.node_gpus) == (gpu_type, 8)
    assert (made.billing, made.is_in_fabric, made.user_data) == ("reserved", True, USER_DATA)
    assert (machine.state, machine.address, machine.reservation) == ("running", made.address, reservation.id)
    assert (machine.node, machine.launch_key) == (launch.node, launch.key)
    assert bool(cloud.machines()[0].switches) == ("topology" not in stand_in.lacks)
    assert cloud.reservation(reservation.id).free_nodes == 2
    assert len(made.tags) <= 10
    assert all(re.fullmatch("[a-z][a-z0-9_-]{0,62}", value) for value in made.tags.values())


@pytest.mark.parametrize("kind", ["controller", "on-demand"])
def test_other_machines_take_none_of_the_reservation(cloud, reservation, world, kind):
    machine = cloud.machine(cloud.launch(a_launch(reservation, kind=kind)).id)
    assert ([one.billing for one in world.live], machine.reservation) == ([kind], None)
    assert cloud.reservation(reservation.id).free_nodes == 3


def test_a_full_reservation_never_spills(cloud, reservation, world):
    first, *_ = fill(cloud, reservation)
    with pytest.raises(NoCapacity):
        cloud.launch(a_launch(reservation, "lab-004"))
    assert [one.billing for one in world.live] == ["reserved"] * 3
    assert cloud.reservation(reservation.id).free_nodes == 0
    cloud.delete(first.id)
    assert cloud.launch(a_launch(reservation, "lab-004")).node == "lab-004"


def test_launches_at_once_do_not_overfill_it(cloud, reservation, world):
    def attempt(number):
        try:
            return insist(cloud.launch, a_launch(reservation, f"lab-00{number}"))
        except NoCapacity:
            return None

    with ThreadPoolExecutor(5) as threads:
        launched = list(filter(None, threads.map(attempt, range(5))))
    assert (len(launched), [one.billing for one in world.live]) == (3, ["reserved"] * 3)


def test_a_shortage_of_hosts_is_no_failure(cloud, reservation, world):
    world.is_short_of_hosts = True
    with pytest.raises(NoCapacity):
        cloud.launch(a_launch(reservation))
    assert world.live == []


def test_machines_are_listed_past_the_first_page_without_another_clusters(cloud, stand_in, reservation):
    other = stand_in.driver("other")
    other.prepare(reservation)
    strangers = other.launch(a_launch(reservation, "other-head", "controller"))
    ours = [*fill(cloud, reservation), cloud.launch(a_launch(reservation, "lab-head", "controller"))]
    assert sorted(one.id for one in cloud.machines()) == sorted(one.id for one in ours)
    assert (cloud.machine(strangers.id).node, cloud.machine(strangers.id).state) == ("", "running")


def test_throttling_only_delays(cloud, reservation, world):
    calls = [(cloud.reservation, reservation.id), (cloud.launch, a_launch(reservation)), (cloud.machines,)]
    for call in calls:
        world.throttled_requests = 2
        assert insist(*call)
        assert world.throttled_requests == 0
    assert len(world.live) == 1


@pytest.mark.parametrize("taken", [0, 2], ids=["with room", "for the last slot"])
def test_a_lost_reply_launches_nothing_twice(cloud, stand_in, reservation, world, taken):
    for number in range(taken):
        cloud.launch(a_launch(reservation, f"lab-10{number}"))
    launch, world.lost_replies = a_launch(reservation), 1
    machine = insist(cloud.launch, launch)
    assert world.lost_replies == 0
    assert stand_in.driver("lab").launch(launch).id == machine.id
    assert len(world.instances) == taken + 1


def test_a_failed_operation_is_a_certain_failure_and_leaves_nothing(cloud, reservation, world):
    world.failing_operations = 1
    with pytest.raises(PoolError) as failure:
        cloud.launch(a_launch(reservation))
    assert not isinstance(failure.value, Unavailable | NoCapacity)
    assert (world.live, cloud.machines()) == ([], [])
    cloud.delete(cloud.launch(a_launch(reservation)).id)
    cloud.clean_up()
    assert world.parts == {}


def test_a_reboot_keeps_the_machine(cloud, reservation, world):
    machine = cloud.launch(a_launch(reservation))
    cloud.reboot(machine.id)
    assert [(one.boots, one.state) for one in world.live] == [(2, "running")]


def test_a_faulty_host_is_reported_and_left_in_a_full_reservation(cloud, stand_in, reservation, world):
    first, *_ = fill(cloud, reservation)
    bad = world.live[0].host
    assert cloud.withdraw(first.id, a_complaint())
    assert world.reported_hosts == ([] if "reports" in stand_in.lacks else [bad])
    assert bring_back(cloud, reservation, first.id).state == "running"
    assert bad not in [one.host for one in world.live]
    assert [one.billing for one in world.live] == ["reserved"] * 3


def test_a_withdrawal_can_be_repeated_while_there_is_no_host(cloud, reservation, world):
    machine, complaint = cloud.launch(a_launch(reservation)), a_complaint()
    world.is_short_of_hosts = True
    cloud.withdraw(machine.id, complaint)
    cloud.withdraw(machine.id, complaint)
    assert len(world.reported_hosts) <= 1
    left = cloud.machine(machine.id)
    assert left is None or left.state in ("deleting", "stopped", "repairing")
    if left is not None and left.state == "stopped":
        with pytest.raises(NoCapacity):
            cloud.start(machine.id)


def test_planned_maintenance_is_seen_and_got_over_with(cloud, stand_in, reservation, world):
    machines = fill(cloud, reservation)
    ids = [one.id for one in machines]
    assert cloud.maintenance(ids) == []
    if "maintenance" in stand_in.lacks:
        return
    for one in world.live:
        one.maintenance_ms = END_MS - 86_400_000
    planned = cloud.maintenance(ids)
    assert sorted((one.machine, one.due_ms) for one in planned) == [
        (id, END_MS - 86_400_000) for id in sorted(ids)
    ]
    assert [one.machine for one in cloud.maintenance(ids[2:])] == ids[2:]
    assert cloud.maintain(ids[0])
    back = bring_back(cloud, reservation, ids[0])
    assert (back.state, cloud.maintenance([back.id]), world.reported_hosts) == ("running", [], [])


def test_deleting_leaves_nothing_that_bills_and_can_be_repeated(cloud, reservation, world):
    made = dict(world.parts)
    cloud.prepare(reservation)
    assert world.parts == made
    assert bool(made) <= bool(cloud.shared_parts(reservation))
    machines = [*fill(cloud, reservation), cloud.launch(a_launch(reservation, "lab-head", "controller"))]
    for machine in machines * 2:
        cloud.delete(machine.id)
    assert (cloud.machine(machines[0].id), cloud.machines()) == (None, [])
    assert bool(cloud.clean_up()) >= bool(made)
    assert (world.live, world.parts, cloud.clean_up()) == ([], {}, [])


def test_what_another_made_is_never_deleted(cloud, stand_in, world):
    other = stand_in.driver("lab-2")
    reservation = other.reservation(stand_in.reservation_id)
    other.prepare(reservation)
    machine = other.launch(replace(a_launch(reservation), node="lab-2-001"))
    parts = dict(world.parts)
    with pytest.raises(Forbidden):
        cloud.delete(machine.id)
    assert (cloud.clean_up(), world.parts, len(world.live)) == ([], parts, 1)
