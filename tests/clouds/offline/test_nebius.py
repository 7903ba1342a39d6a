"""Nebius's own traps."""

import asyncio
import gc
from dataclasses import replace

import pytest
from nebius.api.nebius.common import v1 as common
from nebius.api.nebius.compute import v1 as compute
from pydantic import ValidationError

from gpupool.cluster.builder.cloud_steps import calling
from gpupool.domain.errors import Forbidden, InvalidInput, PoolError, Unauthenticated, Unavailable
from gpupool.domain.specs.clouds.nebius import Nebius
from gpupool.providers.cloud import MAX_USER_DATA_BYTES, NoCapacity
from gpupool.providers.nebius import credentials
from gpupool.providers.nebius.credentials import default_credentials
from gpupool.providers.nebius.driver import connect
from tests.support.clouds.json_server import json_server
from tests.support.clouds.launching import a_complaint, a_launch
from tests.support.clouds.nebius import SETTINGS, standing_in
from tests.support.clouds.nebius_api.catalog import GROUP, IMAGES, GroupStatus, Interval, instant
from tests.support.clouds.nebius_api.server import TOKEN, Refusal
from tests.support.clouds.world import END_MS

UNKNOWN_USAGE = {"usage": 0, "usage_state": GroupStatus.UsageState.USAGE_STATE_UNKNOWN}


@pytest.fixture
def nebius(world):
    with standing_in(world) as served:
        yield served


@pytest.fixture
def cloud(nebius):
    return nebius.driver("lab")


@pytest.fixture
def reservation(cloud):
    found = cloud.reservation(GROUP)
    cloud.prepare(found)
    return found


@pytest.mark.parametrize(
    "profile",
    [None, "{", "profiles: {me: {auth-type: federation, federation-endpoint: a, federation-id: b}}"],
)
def test_missing_credentials_come_with_the_fix(profile, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    if profile:
        (tmp_path / ".nebius").mkdir()
        (tmp_path / ".nebius/config.yaml").write_text(profile)
    with pytest.raises(Unauthenticated, match="NEBIUS_IAM_TOKEN"):
        connect(Nebius(**SETTINGS), "lab")


def test_the_head_gets_its_token_from_the_address_in_its_environment(nebius, cloud, monkeypatch):
    (variable,) = cloud.head_environment()
    with json_server(lambda call: (200, {"access_token": TOKEN, "expires_at": "2100-01-01T00:00Z"})) as url:
        monkeypatch.setenv(variable, url)
        assert nebius.driver("lab", **default_credentials()).reservation(GROUP).nodes == 3


def test_connect_takes_the_token_even_inside_async_code(nebius, monkeypatch):
    async def look():
        return await calling(connect(Nebius(**SETTINGS), "lab").reservation, GROUP)

    monkeypatch.setattr(credentials, "SDK", nebius.sdk)
    monkeypatch.setenv("NEBIUS_IAM_TOKEN", f"{TOKEN}\n")
    assert asyncio.run(look()).nodes == 3


def test_a_head_without_an_identity_is_told(nebius, cloud, monkeypatch):
    (variable,) = cloud.head_environment()
    with json_server(lambda call: (404, {})) as url:
        monkeypatch.setenv(variable, url)
        with pytest.raises(Unauthenticated, match="service_account"):
            nebius.driver("lab", **default_credentials()).check()


@pytest.mark.parametrize(
    "wrong",
    [
        {"project": "project-x"},
        {"subnet": "vpcsubnet-x"},
        {"image": "ubuntu"},
        {"controller_image": "computeimage-x"},
        {"controller_shape": "cpu-d3/9vcpu"},
        {"disk_gb": 39},
    ],
    ids=str,
)
def test_a_wrong_setting_is_named(nebius, wrong):
    with pytest.raises(InvalidInput) as refusal:
        nebius.driver("lab", **wrong).check()
    assert refusal.value.field == ("nebius", *wrong)


def test_a_shape_needs_its_preset():
    with pytest.raises(ValidationError, match="PLATFORM/PRESET"):
        Nebius(**SETTINGS, controller_shape="cpu-d3")


def test_gpus_are_counted_as_whole_nodes(nebius, cloud):
    nebius.catalog.group_status = {"current_limit": 28, "usage": 5}
    found = cloud.reservation(GROUP)
    assert (found.shape, found.nodes, found.free_nodes) == ("gpu-h100-sxm/8gpu-128vcpu-1600gb", 3, 2)


def test_a_gap_between_intervals_is_a_wait_and_no_end(nebius, cloud, reservation, world):
    past = Interval(quantity=24, state=Interval.State.STATE_EXPIRED)
    nebius.catalog.group_status = {"current_limit": 0, "current_continuous_interval": past}
    assert GROUP not in [one.id for one in cloud.reservations()]
    nebius.catalog.group_status |= {"next_change_at": instant(END_MS), "next_change_to": 24}
    assert GROUP in [one.id for one in cloud.reservations()]
    with pytest.raises(NoCapacity, match="no GPUs until"):
        cloud.launch(a_launch(reservation))
    assert world.instances == {}


def test_a_group_in_another_region_is_of_no_use(nebius, cloud):
    nebius.catalog.group_status = {"region": "us-central1"}
    assert "us-central1" in cloud.reservation(GROUP).hindrance


def test_with_unknown_usage_a_full_group_still_never_spills(nebius, cloud, reservation, world):
    nebius.catalog.group_status, world.booking.nodes = UNKNOWN_USAGE, 1
    cloud.launch(a_launch(reservation))
    assert cloud.reservation(GROUP).free_nodes is None
    with pytest.raises(NoCapacity):
        cloud.launch(a_launch(reservation, "lab-002"))
    assert len(world.instances) == 1


def test_a_machine_outside_the_group_is_deleted_again(nebius, cloud, reservation, world):
    nebius.compute.ignores_policy = True
    with pytest.raises(PoolError, match="outside"):
        cloud.launch(a_launch(reservation))
    assert (world.live, list(world.parts.values())) == ([], ["fabric"])


def test_only_a_controller_has_the_identity_the_address_and_recovery(nebius, reservation, world):
    cloud = nebius.driver("lab", public_address=True, controller_image=IMAGES[1])
    made = [cloud.launch(a_launch(reservation, kind=kind)) for kind in ("controller", "reserved")]
    head, node = (one.own["spec"] for one in world.live)
    assert [one.public_address for one in made] == ["192.0.2.1", ""]
    assert (head.service_account_id, node.service_account_id) == (SETTINGS["service_account"], "")
    assert (head.recovery_policy.name, node.recovery_policy.name) == ("RECOVER", "FAIL")
    assert head.boot_disk.managed_disk.spec.source_image_id == IMAGES[1]


def test_the_longest_name_and_user_data_fit(nebius, reservation, world):
    cloud, text = nebius.driver("c" * 31), "#" * MAX_USER_DATA_BYTES
    cloud.launch(replace(a_launch(reservation, "c" * 31 + "-backup", "controller"), user_data=text))
    assert world.live[0].user_data == text


def test_a_forgotten_key_is_recovered_by_name(nebius, cloud, reservation, world):
    launch = a_launch(reservation)
    first = cloud.launch(launch)
    assert list(nebius.compute.operations.by_key) == [launch.key]
    nebius.compute.operations.by_key.clear()
    assert (cloud.launch(launch), len(world.instances)) == (first, 1)


def test_a_failure_whose_reply_was_lost_keeps_its_cause(cloud, reservation, world):
    launch, world.lost_replies, world.is_short_of_hosts = a_launch(reservation), 1, True
    with pytest.raises(Unavailable):
        cloud.launch(launch)
    with pytest.raises(NoCapacity):
        cloud.launch(launch)
    assert (world.live, list(world.parts.values())) == ([], ["fabric"])


@pytest.mark.parametrize(
    ("code", "detail", "expected"),
    [
        ("RESOURCE_EXHAUSTED", {}, Unavailable),
        ("RESOURCE_EXHAUSTED", {"too_many_requests": common.TooManyRequests()}, Unavailable),
        ("RESOURCE_EXHAUSTED", {"not_enough_resources": common.NotEnoughResources()}, NoCapacity),
        ("RESOURCE_EXHAUSTED", {"quota_failure": common.QuotaFailure()}, PoolError),
        ("FAILED_PRECONDITION", {"operation_conflict": common.OperationConflict()}, Unavailable),
        ("PERMISSION_DENIED", {}, Forbidden),
        ("NOT_FOUND", {}, InvalidInput),
    ],
)
def test_errors_are_told_apart_by_their_details(nebius, cloud, reservation, code, detail, expected):
    nebius.compute.refusals["InstanceService/Create"] = Refusal(code, "no", **detail)
    launch = a_launch(reservation)
    with pytest.raises(PoolError) as failure:
        cloud.launch(launch)
    assert type(failure.value) is expected
    assert {key for method, key in nebius.compute.calls if method == "InstanceService/Create"} == {launch.key}


@pytest.mark.parametrize("code", ["UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND"])
def test_a_launch_that_cannot_be_followed_is_unknown_and_not_undone(nebius, cloud, reservation, world, code):
    launch = a_launch(reservation)
    nebius.compute.refusals["OperationService/Get"] = Refusal(code, "no")
    with pytest.raises(Unavailable):
        cloud.launch(launch)
    nebius.compute.refusals.clear()
    assert (cloud.launch(launch).state, len(world.instances)) == ("running", 1)


@pytest.mark.parametrize("code", ["INVALID_ARGUMENT", "PERMISSION_DENIED", "NOT_FOUND"])
def test_an_operation_that_failed_is_certain_whatever_its_code(nebius, cloud, reservation, world, code):
    nebius.compute.failure, world.failing_operations = code, 1
    with pytest.raises(PoolError, match="did not boot") as failure:
        cloud.launch(a_launch(reservation))
    assert (failure.type, world.live) == (PoolError, [])


def test_a_refused_report_still_stops_the_machine(nebius, cloud, reservation, world):
    machine = cloud.launch(a_launch(reservation))
    nebius.compute.refusals["NodeService/SetUnhealthy"] = Refusal("PERMISSION_DENIED", "no")
    assert "not reported" in cloud.withdraw(machine.id, a_complaint())
    assert (world.live[0].state, world.reported_hosts) == ("stopped", [])


def test_a_reboot_without_a_host_leaves_it_stopped_and_can_be_repeated(cloud, reservation, world):
    machine, world.is_short_of_hosts = cloud.launch(a_launch(reservation)), True
    cloud.reboot(machine.id)
    assert cloud.machine(machine.id).state == "stopped"
    world.is_short_of_hosts = False
    cloud.reboot(machine.id)
    assert cloud.machine(machine.id).state == "running"


def test_a_gpu_cluster_that_is_named_is_joined_and_kept(nebius, reservation, world):
    (id,) = world.parts
    guest = nebius.driver("guest", gpu_cluster=id)
    guest.prepare(reservation)
    guest.delete(guest.launch(a_launch(reservation, "guest-001")).id)
    assert world.instances[1].own["spec"].gpu_cluster.id == id
    assert (guest.shared_parts(reservation), guest.clean_up(), list(world.parts)) == ([], [], [id])
    nebius.compute.gpu_clusters[id].spec = compute.GpuClusterSpec(infiniband_fabric="fabric-9")
    with pytest.raises(InvalidInput, match="fabric-9"):
        guest.shared_parts(reservation)


def test_it_works_from_a_thread_of_async_code_after_a_collection(cloud):
    gc.collect(1)
    assert asyncio.run(asyncio.to_thread(cloud.reservation, GROUP)).nodes == 3
