"""The traps of EC2."""

from dataclasses import replace

import pytest
from botocore.exceptions import ClientError

from gpupool.domain.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    NotFound,
    PoolError,
    Unauthenticated,
    Unavailable,
)
from gpupool.domain.specs.clouds.aws import Aws
from gpupool.providers.aws import driver
from gpupool.providers.aws.request import for_gpu_node
from gpupool.providers.cloud import MAX_USER_DATA_BYTES, NoCapacity
from tests.support.clouds.aws import standing_in
from tests.support.clouds.aws.query_server import Refusal
from tests.support.clouds.launching import a_complaint, a_launch
from tests.support.clouds.world import END_MS, START_MS


@pytest.fixture
def ec2(world):
    with standing_in(world) as served:
        yield served


def prepared(ec2, **settings):
    cloud = ec2.driver("lab", **settings)
    reservation = cloud.reservation(ec2.reservation_id)
    cloud.prepare(reservation)
    return cloud, reservation


@pytest.fixture
def bare_environment(monkeypatch, ec2, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", ec2.url)


@pytest.mark.usefixtures("bare_environment")
@pytest.mark.parametrize("variables", [{}, {"AWS_PROFILE": "nobody"}, {"AWS_ACCESS_KEY_ID": "half"}])
def test_missing_credentials_are_named_with_the_fix(ec2, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Unauthenticated, match="AWS_PROFILE"):
        driver.connect(Aws(**ec2.settings), "lab")


@pytest.mark.usefixtures("bare_environment")
def test_connect_takes_the_standard_configuration(ec2, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    assert driver.connect(Aws(**ec2.settings), "lab").reservation(ec2.reservation_id).shape == "p5.48xlarge"


def test_wrong_settings_are_named_before_anything_is_made(ec2, world):
    for settings, named in [
        ({"subnet": "subnet-09"}, "subnet-09"),
        ({"controller_subnet": "subnet-03"}, "vpc-02"),
        ({"controller_security_groups": "sg-09"}, "sg-09"),
        ({"controller_image": "ami-09"}, "ami-09"),
        ({"controller_shape": "m0.huge"}, "m0.huge"),
    ]:
        with pytest.raises(InvalidInput, match=named):
            ec2.driver("lab", **settings).check()
    for settings, named in [({"subnet": "subnet-02"}, "us-east-2a"), ({"image": "ami-02"}, "Ubuntu Pro")]:
        cloud = ec2.driver("lab", **settings)
        for step in (cloud.shared_parts, cloud.prepare):
            with pytest.raises(InvalidInput, match=named):
                step(cloud.reservation(ec2.reservation_id))
    with pytest.raises(NotFound, match="my-block"):
        cloud.reservation("my-block")
    with pytest.raises(InvalidInput, match="no GPUs"):
        cloud.reservation("cr-0c")
    assert world.changes == 0


def test_a_block_needs_its_market_type_and_loses_its_machines_early(ec2, world):
    assert prepared(ec2)[1].ends_machines_ms is None
    ec2.reservation_fields = {"ReservationType": "capacity-block"}
    cloud, block = prepared(ec2)
    assert (block.start_ms, block.end_ms, block.ends_machines_ms) == (START_MS, END_MS, END_MS - 1_800_000)
    cloud.launch(a_launch(block)), cloud.launch(a_launch(block, "lab-002", "on-demand"))
    assert [one.billing for one in world.live] == ["reserved", "on-demand"]


def test_the_tenancy_and_placement_group_are_the_reservations(ec2):
    arn = "arn:aws:ec2:us-east-2:123456789012:placement-group/close"
    ec2.reservation_fields = {"Tenancy": "dedicated", "PlacementGroupArn": arn}
    cloud, reservation = prepared(ec2)
    assert cloud.launch(a_launch(reservation)).reservation == reservation.id


def test_only_an_active_reservation_that_cannot_be_taken_back_is_used(ec2, world):
    cloud, reservation = prepared(ec2)
    for fields, why in [({"State": "scheduled"}, "scheduled"), ({"Interruptible": True}, "interruptible")]:
        ec2.reservation_fields = fields
        assert why in cloud.reservations()[-1].hindrance
        with pytest.raises(NoCapacity, match=why):
            cloud.launch(a_launch(reservation))
    assert world.instances == {}


def test_the_stand_in_spills_a_launch_that_names_no_reservation(ec2, world):
    world.booking.nodes = 1
    cards = [{"DeviceIndex": 0, "SubnetId": "subnet-01", "Groups": ["sg-00"]}]
    plain = {"ImageId": "ami-01", "InstanceType": "p5.48xlarge", "MinCount": 1, "MaxCount": 1}
    for _ in range(2):
        ec2.client().run_instances(**plain, NetworkInterfaces=cards)
    assert [one.billing for one in world.live] == ["reserved", "on-demand"]
    with pytest.raises(ClientError, match="16 KB"):
        ec2.client().run_instances(**plain, NetworkInterfaces=cards, UserData="x" * 16_385)


def test_a_machine_outside_the_reservation_is_terminated(ec2, world):
    cloud, reservation = prepared(ec2)
    ec2.ignores_targets = True
    with pytest.raises(PoolError, match="outside reservation"):
        cloud.launch(a_launch(reservation))
    assert (len(world.instances), world.live) == (1, [])


def test_the_largest_user_data_arrives_encoded_once(ec2, world):
    cloud, reservation = prepared(ec2)
    cloud.launch(replace(a_launch(reservation), user_data="#" * MAX_USER_DATA_BYTES))
    assert world.live[0].user_data == "#" * MAX_USER_DATA_BYTES


def test_only_controllers_get_the_identity_and_a_public_address(ec2, world):
    own = {"controller_security_groups": "sg-00", "controller_subnet": "subnet-02", "public_address": True}
    cloud, reservation = prepared(ec2, disk_gb=20, **own)
    head = cloud.launch(a_launch(reservation, "lab-head", "controller"))
    node = cloud.launch(a_launch(reservation))
    assert (bool(head.public_address), node.public_address) == (True, "")
    requests = [one.own["request"] for one in world.live]
    assert [one.get("IamInstanceProfile") for one in requests] == [{"Name": "gpupool-head"}, None]
    assert ["sg-00" in one["NetworkInterfaces"][0]["Groups"] for one in requests] == [True, False]
    assert [one["NetworkInterfaces"][0]["SubnetId"] for one in requests] == ["subnet-02", "subnet-01"]


@pytest.mark.parametrize(
    ("first_types", "cards", "efas", "expected"),
    [
        (["interface", "efa"], 3, 3, [(0, 0, "efa"), (1, 1, "efa-only"), (2, 1, "efa-only")]),
        (["interface"], 3, 2, [(0, 0, "interface"), (1, 1, "efa-only"), (2, 1, "efa-only")]),
        (["interface"], 1, 0, [(0, 0, "interface")]),
    ],
)
def test_the_interfaces_follow_the_shapes_cards(first_types, cards, efas, expected):
    listed = [{"NetworkCardIndex": n, "InterfaceTypes": first_types if n == 0 else []} for n in range(cards)]
    shape = {"NetworkInfo": {"NetworkCards": listed, "EfaInfo": {"MaximumEfaInterfaces": efas}}}
    settings = Aws(region="us-east-2", subnet="subnet-01", image="ami-01", instance_profile="head")
    record = {"Tenancy": "default", "InstanceType": "p9.48xlarge"}
    made = for_gpu_node(settings, "sg-01", a_launch(None, kind="on-demand"), record, shape)[
        "NetworkInterfaces"
    ]
    assert [(one["NetworkCardIndex"], one["DeviceIndex"], one["InterfaceType"]) for one in made] == expected


def test_a_repeat_with_other_user_data_finds_a_machine_that_is_not_yet_listed(ec2, world):
    cloud, reservation = prepared(ec2)
    launch, world.lost_replies, ec2.lag = a_launch(reservation), 1, 3
    with pytest.raises(Unavailable):
        cloud.launch(launch)
    assert cloud.launch(replace(launch, user_data="#cloud-config\n")).state == "running"
    assert (len(world.instances), ec2.actions.count("RunInstances")) == (1, 2)


def test_a_shortage_is_told_from_a_passing_error_even_after_the_launch_was_accepted(ec2, world):
    cloud, reservation = prepared(ec2)
    ec2.failure, world.failing_operations = "Server.InsufficientInstanceCapacity", 1
    with pytest.raises(NoCapacity):
        cloud.launch(a_launch(reservation))
    for refusal, kind, words in [
        (Refusal("InternalError", status=500), Unavailable, "InternalError"),
        (Refusal("VcpuLimitExceeded"), PoolError, "Service Quotas"),
        (Refusal("UnauthorizedOperation", status=403), Forbidden, "RunInstances"),
    ]:
        ec2.refusals["RunInstances"] = refusal
        with pytest.raises(PoolError, match=words) as failure:
            cloud.launch(a_launch(reservation))
        assert failure.type is kind


def test_a_slot_is_taken_until_its_machine_has_ended(ec2, world):
    world.booking.nodes = 1
    cloud, reservation = prepared(ec2)
    old = cloud.launch(a_launch(reservation))
    ec2.lag = 5
    with pytest.raises(Unavailable, match="termination"):
        ec2.driver("lab", timeout_s=0).withdraw(old.id, a_complaint())
    assert [one.state for one in cloud.machines()] == ["deleting"]
    with pytest.raises(NoCapacity):
        cloud.launch(a_launch(reservation))
    cloud.withdraw(old.id, a_complaint())
    assert (cloud.launch(a_launch(reservation)).state, len(world.reported_hosts)) == ("running", 1)


def test_a_refused_report_does_not_keep_a_hung_machine(ec2, world):
    cloud, reservation = prepared(ec2)
    ec2.refusals["ReportInstanceStatus"] = Refusal("UnauthorizedOperation", status=403)
    assert "could not be reported" in cloud.withdraw(cloud.launch(a_launch(reservation)).id, a_complaint())
    assert (world.live, world.instances[1].own["terminated_by"]["SkipOsShutdown"]) == ([], True)


def test_anothers_machine_is_not_withdrawn(ec2, world):
    cloud, reservation = prepared(ec2)
    machine = cloud.launch(a_launch(reservation))
    with pytest.raises(Forbidden):
        ec2.driver("other").withdraw(machine.id, a_complaint())
    assert (len(world.live), world.reported_hosts) == (1, [])


def test_a_stopped_machine_is_started_to_reboot_it(ec2, world):
    cloud, reservation = prepared(ec2)
    machine = cloud.launch(a_launch(reservation))
    world.stop(world.live[0])
    for world.is_short_of_hosts, state in [(True, "stopped"), (False, "running")]:
        cloud.reboot(machine.id)
        assert cloud.machine(machine.id).state == state


def test_past_events_are_no_maintenance(ec2, world):
    cloud, reservation = prepared(ec2)
    id = cloud.launch(a_launch(reservation)).id
    world.live[0].own["events"] = [
        {"Code": "system-reboot", "Description": text, "NotBefore": START_MS + n * 1000}
        for n, text in [(0, "[Completed] a"), (1, "[Canceled] b"), (3, "later"), (2, "sooner")]
    ]
    assert [(one.why, one.due_ms) for one in cloud.maintenance([id])] == [
        ("system-reboot: sooner", START_MS + 2000)
    ]


def test_topology_is_asked_for_once_and_can_be_done_without(ec2):
    cloud, reservation = prepared(ec2)
    ec2.refusals["DescribeInstanceTopology"] = Refusal("UnsupportedOperation")
    assert cloud.launch(a_launch(reservation)).switches == ()
    cloud.launch(a_launch(reservation, "lab-head", "controller"))
    ec2.refusals.clear()
    assert [one.switches for one in cloud.machines()] == [("nn-1", "nn-2", "nn-leaf0"), ()]
    ec2.actions.clear()
    assert (bool(cloud.machines()[0].switches), ec2.actions) == (True, ["DescribeInstances"])


def test_an_interrupted_group_is_finished_and_removed_once_it_is_free(ec2, world):
    ec2.refusals["AuthorizeSecurityGroupEgress"] = Refusal("InternalError", status=500)
    with pytest.raises(Unavailable):
        prepared(ec2)
    ec2.refusals.clear()
    cloud, reservation = prepared(ec2)
    machine = cloud.launch(a_launch(reservation))
    assert world.live[0].is_in_fabric
    with pytest.raises(Conflict, match=machine.id):
        cloud.clean_up()
    cloud.delete(machine.id)
    ec2.busy_group_deletions = 2
    assert (len(cloud.clean_up()), world.parts) == (1, {})


def test_a_namesake_of_the_group_is_neither_opened_nor_removed(ec2):
    ec2.groups["sg-00"]["GroupName"] = "gpupool-lab"
    with pytest.raises(Conflict, match="gpupool-lab"):
        prepared(ec2)
    assert (ec2.driver("lab").clean_up(), ec2.self_rules, list(ec2.groups)) == ([], set(), ["sg-00"])
