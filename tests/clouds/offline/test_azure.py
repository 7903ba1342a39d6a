"""Azure's own traps."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import pytest
from azure.core.credentials import AccessToken
from azure.core.pipeline.policies import HeadersPolicy
from azure.identity import ManagedIdentityCredential
from pydantic import ValidationError

from gpupool.domain.errors import Forbidden, InvalidInput, NotFound, PoolError, Unauthenticated, Unavailable
from gpupool.domain.specs.clouds.azure import Azure
from gpupool.providers.azure.driver import CLIENT_OPTIONS, connect
from gpupool.providers.cloud import NoCapacity
from tests.support.clouds.azure import SETTINGS, standing_in
from tests.support.clouds.azure_api.catalog import (
    BLOCK,
    IDENTITY,
    IMAGE_ID,
    RESERVATION,
    SECURITY_GROUP,
    SHAPES,
    SUBNET,
)
from tests.support.clouds.azure_api.manager import TOKEN, Refusal
from tests.support.clouds.azure_api.parts import AVAILABILITY_SETS, DISKS, INTERFACES
from tests.support.clouds.launching import a_complaint, a_launch
from tests.support.clouds.world import END_MS

DECLARED = {"shape": SHAPES["h100"], "nodes": 3}


@pytest.fixture
def azure(world):
    with standing_in(world) as served:
        yield served


@pytest.fixture
def cloud(azure):
    return azure.driver("lab")


@pytest.fixture
def reservation(cloud):
    found = cloud.reservation(RESERVATION)
    cloud.prepare(found)
    return found


@pytest.mark.parametrize("source", ["EnvironmentCredential", "nonsense"])
def test_missing_credentials_come_with_the_fix(source, monkeypatch):
    # Left to itself, the SDK would also ask the metadata address.
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", source)
    with pytest.raises(Unauthenticated, match=r"az login|Correct the AZURE_"):
        connect(Azure(**SETTINGS), "lab")


def test_the_head_connects_with_its_environment(azure, cloud, monkeypatch):
    asked = []

    def give_token(credential, *scopes, **_):  # The real one would ask the metadata address.
        asked.append(scopes)
        return AccessToken(TOKEN, END_MS // 1000)

    monkeypatch.setattr(ManagedIdentityCredential, "get_token", give_token)
    for name, value in cloud.head_environment().items():
        monkeypatch.setenv(name, value)
    signing = HeadersPolicy({"Authorization": f"Bearer {TOKEN}"})
    monkeypatch.setitem(CLIENT_OPTIONS, "authentication_policy", signing)
    monkeypatch.setitem(CLIENT_OPTIONS, "base_url", azure.manager.url)
    assert connect(Azure(**SETTINGS), "lab").reservation(RESERVATION).nodes == 3
    assert asked == [("https://management.azure.com/.default",)]


@pytest.mark.parametrize(
    "wrong",
    [
        {"resource_group": "none"},
        {"subnet": SUBNET + "x"},
        {"identity": IDENTITY + "x"},
        {"security_group": SECURITY_GROUP + "x"},
        {"image": "microsoft-dsvm:ubuntu-hpc:2404:1.2.3"},
        {"controller_image": IMAGE_ID + "x"},
        {"controller_shape": "Standard_D9s_v5"},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_wrong_setting_is_named(azure, wrong):
    with pytest.raises(InvalidInput) as refusal:
        azure.driver("lab", **wrong).check()
    assert refusal.value.field == ("azure", *wrong)


@pytest.mark.parametrize(
    ("wrong", "fix"),
    [
        ({"subnet": "gpus"}, "whole id"),
        ({"image": "a"}, "OFFER"),
        ({"zone": 1}, "declared"),
        ({"fabric_set": AVAILABILITY_SETS.replace("Gpus", "Other") + "/theirs"}, "resource group"),
    ],
)
def test_a_malformed_setting_is_refused_with_its_form(wrong, fix):
    with pytest.raises(ValidationError, match=fix):
        Azure(**SETTINGS | wrong)


def test_a_network_that_would_not_work_is_refused(azure):
    with pytest.raises(InvalidInput, match="security group"):
        azure.driver("lab", public_address=True).check()
    azure.catalog.prefix = "172.16.0.0/12"
    with pytest.raises(InvalidInput, match="InfiniBand"):
        azure.driver("lab").check()


@pytest.mark.parametrize("id", [BLOCK, "declared", f"{BLOCK}/capacityReservations/cpus"])
def test_what_is_no_reservation_of_gpus_is_not_found(cloud, id):
    with pytest.raises(NotFound, match="whole id"):
        cloud.reservation(id)


@pytest.mark.parametrize("kind", ["Targeted", "Open", None])
def test_a_reservation_that_overflows_is_never_launched_into(azure, cloud, reservation, world, kind):
    azure.catalog.type = kind
    with pytest.raises(NoCapacity, match="no Block reservation"):
        cloud.launch(a_launch(reservation))
    assert world.instances == {}


def test_a_block_is_of_use_only_between_its_dates(azure, cloud):
    azure.catalog.schedule = {"start": "2099-01-01", "end": "2100-01-01"}
    assert cloud.reservation(RESERVATION).hindrance == "it starts on 2099-01-01"
    azure.catalog.schedule = {"start": "2020-01-01", "end": "2020-02-01"}
    assert (cloud.reservation(RESERVATION).hindrance, cloud.reservations()) == ("it has ended", [])


def test_a_machine_outside_the_block_is_deleted_again(azure, cloud, reservation, world):
    azure.machines.is_strict = False
    with pytest.raises(PoolError, match="outside"):
        cloud.launch(a_launch(reservation))
    assert (world.live, len(world.parts)) == ([], 1)


def test_a_declared_contract_is_kept_to_although_azure_would_not(azure, world):
    azure.machines.has_contract = True
    cloud = azure.driver("lab", declared=DECLARED)
    contract = cloud.reservation("declared")
    cloud.prepare(contract)
    assert cloud.launch(a_launch(contract, "lab-009", "on-demand")).reservation is None

    def attempt(number):
        try:
            return cloud.launch(a_launch(contract, f"lab-00{number}")).reservation
        except NoCapacity:
            return None

    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(attempt, range(5))).count("declared") == 3
    assert [(one.billing, one.is_in_fabric) for one in world.live[1:]] == [("reserved", True)] * 3
    assert cloud.reservations()[-1] == replace(contract, free_nodes=0, is_declared=True)
    assert cloud.shared_parts(contract) == ["availability set gpupool-lab"]
    for machine in cloud.machines():
        cloud.delete(machine.id)
    assert (cloud.clean_up(), world.parts) == (["availability set gpupool-lab"], {})


def test_the_loser_of_a_race_for_the_last_declared_slot_is_deleted(azure, world):
    cloud, create = azure.driver("lab", declared=DECLARED | {"nodes": 1}), azure.machines.create
    contract = cloud.reservation("declared")
    cloud.prepare(contract)

    def after_a_rival(name, request):
        create("theirs", deepcopy(request) | {"tags": {}})
        return create(name, request)

    azure.machines.create = after_a_rival
    with pytest.raises(NoCapacity, match="beyond the 1 declared"):
        cloud.launch(a_launch(contract))
    assert [one.own["name"] for one in world.live] == ["theirs"]


def test_a_sizes_gpus_are_asked_for(azure):
    declared = {"shape": "Standard_ND128isr_NDR_GB200_v6", "nodes": 18}
    found = azure.driver("lab", declared=declared, zone=2).reservation("declared")
    assert (found.gpu_type, found.node_gpus, found.region) == ("gb200", 4, "eastus-2")


def test_only_a_controller_has_the_identity_and_the_address(azure, reservation, world):
    cloud = azure.driver("lab", public_address=True, security_group=SECURITY_GROUP, controller_image=IMAGE_ID)
    cloud.check()
    made = [cloud.launch(a_launch(reservation, f"lab-{kind}", kind)) for kind in ("controller", "reserved")]
    head, node = (one.own["request"] for one in world.live)
    assert ([one.public_address for one in made], cloud.machines()) == (["192.0.2.1", ""], made)
    assert (list(head["identity"]["userAssignedIdentities"]), node.get("identity")) == ([IDENTITY], None)
    assert head["properties"]["storageProfile"]["imageReference"] == {"id": IMAGE_ID}
    assert cloud.head_environment()["AZURE_CLIENT_ID"] == "client-1"
    for machine in made:
        cloud.delete(machine.id)
    assert len(world.parts) == 1


def test_an_unfinished_operation_is_not_taken_for_done(azure, cloud, reservation, world):
    machine, azure.manager.is_stalled = cloud.launch(a_launch(reservation)), True
    try:
        with pytest.raises(Unavailable, match="has not ended"):
            azure.driver("lab", timeout_s=0.01).reboot(machine.id)
    finally:
        azure.manager.is_stalled = False


@pytest.mark.parametrize("status", [403, 404, 429])
def test_a_launch_that_cannot_be_followed_is_unknown_and_not_undone(azure, cloud, reservation, world, status):
    launch, azure.manager.refusals["/operations/"] = a_launch(reservation), Refusal(status, "No")
    with pytest.raises(Unavailable):
        cloud.launch(launch)
    assert (cloud.launch(launch).state, len(world.instances)) == ("running", 1)


def test_a_failure_whose_reply_was_lost_keeps_its_cause(cloud, reservation, world):
    world.lost_replies, world.is_short_of_hosts = 1, True
    with pytest.raises(NoCapacity):
        cloud.launch(a_launch(reservation))
    assert (world.live, len(world.parts)) == ([], 1)


@pytest.mark.parametrize(
    ("refusal", "expected"),
    [
        (Refusal(409, "SkuNotAvailable"), NoCapacity),
        (Refusal(409, "OverconstrainedAllocationRequest"), NoCapacity),
        (Refusal(409, "ZonalAllocationFailed"), NoCapacity),
        (Refusal(409, "OperationNotAllowed", "exceeding approved Cores quota"), PoolError),
        (Refusal(429, "OperationNotAllowed", "too many requests"), Unavailable),
        (Refusal(403, "AuthorizationFailed"), Forbidden),
        (Refusal(404, "PlatformImageNotFound"), InvalidInput),
    ],
    ids=lambda value: getattr(value, "error", {}).get("code", ""),
)
def test_errors_are_told_apart(azure, cloud, reservation, refusal, expected):
    azure.manager.refusals["PUT .*/virtualMachines/"] = refusal
    with pytest.raises(PoolError) as failure:
        cloud.launch(a_launch(reservation))
    assert type(failure.value) is expected


def test_a_stopped_machine_is_reported_and_deallocated_to_leave_its_host(azure, cloud, reservation, world):
    machine, complaint = cloud.launch(a_launch(reservation)), a_complaint()
    world.live[0].state, world.live[0].own["is_held"] = "stopped", True
    assert (cloud.machine(machine.id).state, cloud.reservation(RESERVATION).free_nodes) == ("stopped", 2)
    cloud.withdraw(machine.id, complaint)
    assert (cloud.machine(machine.id).state, cloud.reservation(RESERVATION).free_nodes) == ("stopped", 3)
    report = azure.machines.reports[complaint.key]
    assert report["impactCategory"] == "Resource.Hpc.Unhealthy.XID79FallenOffBus"
    assert report["additionalProperties"]["PhysicalHostName"] == complaint.guest_host
    cloud.reboot(machine.id)
    assert (world.live[0].state, world.live[0].billing) == ("running", "reserved")


@pytest.mark.parametrize("guest_host", ["", "named"], ids=["no host's name", "not onboarded"])
def test_without_a_report_the_machine_is_redeployed(azure, cloud, reservation, world, guest_host):
    machine, complaint = cloud.launch(a_launch(reservation)), replace(a_complaint(), guest_host=guest_host)
    azure.manager.refusals["Microsoft.Impact"] = Refusal(404, "InvalidResourceType")
    assert "not reported" in cloud.withdraw(machine.id, complaint)
    assert (world.live[0].state, world.live[0].host != "host-1") == ("running", True)
    world.is_short_of_hosts = True
    assert "deallocated" in cloud.withdraw(machine.id, complaint)
    assert cloud.machine(machine.id).state == "stopped"


def test_a_stopped_machine_leaves_its_host_without_a_report_or_for_maintenance(cloud, reservation, world):
    id = cloud.launch(a_launch(reservation)).id
    for leave in (
        lambda: cloud.withdraw(id, replace(a_complaint(), guest_host="")),
        lambda: cloud.maintain(id),
    ):
        world.live[0].state, world.live[0].own["is_held"], world.live[0].maintenance_ms = (
            "stopped",
            True,
            END_MS,
        )
        assert ("deallocated" in leave(), world.live[0].own["is_held"]) == (True, False)


def test_maintenance_that_cannot_be_started_is_left_by_a_redeployment(cloud, reservation, world):
    machine = cloud.launch(a_launch(reservation))
    world.live[0].maintenance_ms, world.live[0].own["may_maintain"] = END_MS, False
    assert "redeployed" in cloud.maintain(machine.id)
    cloud.maintain(machine.id)
    assert (cloud.maintenance([machine.id]), world.live[0].boots) == ([], 2)


def test_machines_are_read_by_lists_and_not_one_by_one(azure, cloud, reservation):
    made = [cloud.launch(a_launch(reservation, f"lab-00{n}")) for n in (1, 2)]
    azure.manager.calls.clear()
    assert (cloud.machines(), cloud.maintenance([one.id for one in made])) == (made, [])
    assert not [line for line in azure.manager.calls if "lab-00" in line]


def test_parts_that_outlived_a_machine_are_removed_once_unlocked(azure, cloud, world):
    for kind in (INTERFACES, DISKS):
        azure.parts.add(kind, "left", {"tags": {"gpupool-cluster": "lab"}, "properties": {}})
    kept = azure.parts.add(DISKS, "theirs", {"properties": {}})
    azure.parts.locks[f"{INTERFACES}/left".lower()] = 2
    assert (cloud.clean_up(), list(world.parts.values())) == (["interface left", "disk left"], [kept])


def test_a_set_that_is_named_is_joined_and_never_deleted_under_its_machines(azure, cloud, reservation, world):
    (id,) = world.parts
    guest = azure.driver("guest", fabric_set=id)
    guest.prepare(reservation)
    guest.launch(a_launch(reservation, "guest-001"))
    assert (guest.shared_parts(reservation), guest.clean_up()) == ([], [])
    with pytest.raises(PoolError, match="still has guest-001"):
        cloud.clean_up()
    assert [one.own["set"] for one in world.live] == [id]
