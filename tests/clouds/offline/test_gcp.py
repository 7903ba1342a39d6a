"""The traps of Compute Engine."""

from dataclasses import replace
from functools import partial

import google.auth
import pytest
from google.auth.compute_engine import _metadata
from google.oauth2.credentials import Credentials
from pydantic import ValidationError

from gpupool.domain.errors import Forbidden, InvalidInput, NotFound, PoolError, Unauthenticated, Unavailable
from gpupool.domain.specs.clouds.gcp import Gcp
from gpupool.providers.cloud import NoCapacity
from gpupool.providers.gcp import driver
from gpupool.providers.gcp.driver import connect
from tests.support.clouds.gcp import SETTINGS, standing_in
from tests.support.clouds.gcp.operations import Failure, Refusal
from tests.support.clouds.launching import a_complaint, a_launch
from tests.support.clouds.world import END_MS, START_MS, Booking, World


@pytest.fixture
def world():
    return World(Booking("h200"))


@pytest.fixture
def engine(world):
    with standing_in(world) as served:
        yield served


def prepared(engine, **settings):
    cloud = engine.driver("lab", **settings)
    reservation = cloud.reservation(engine.reservation_id)
    cloud.prepare(reservation)
    return cloud, reservation


def launched(engine, **settings):
    cloud, reservation = prepared(engine, **settings)
    return cloud, cloud.launch(a_launch(reservation)).id


@pytest.mark.parametrize("key_file", [None, "", "{}", '{"type": "service_account"}'])
def test_missing_credentials_are_named_with_the_fix(monkeypatch, tmp_path, key_file):
    monkeypatch.setattr(_metadata, "is_on_gce", lambda *_, **__: False)  # It would call the metadata server.
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    if key_file is not None:
        (tmp_path / "key.json").write_text(key_file)
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    with pytest.raises(Unauthenticated, match="gcloud auth application-default login"):
        connect(Gcp(**SETTINGS), "lab")


def test_connect_signs_with_the_default_credentials(engine, monkeypatch):
    monkeypatch.setattr(
        driver, "Clients", partial(driver.Clients, client_options={"api_endpoint": engine.url})
    )
    monkeypatch.setattr(google.auth, "default", lambda scopes: (Credentials("dummy"), None))
    assert connect(Gcp(**SETTINGS), "lab").reservation(engine.reservation_id).nodes == 3


def test_wrong_settings_are_named_before_anything_is_made(engine, world):
    for key, value in {"zone": "us-central1", "image": "ubuntu", "fabric_range": "10.1.0.0/24"}.items():
        with pytest.raises(ValidationError, match=key):
            Gcp(**SETTINGS | {key: value})
    for key, value, named in [
        ("zone", "us-central1-z", "us-central1-z"),
        ("subnetwork", "none", "subnetworks/none"),
        ("fabric_range", "10.0.0.0/8", "overlaps"),
        ("controller_image", "projects/pictures/global/images/none", "images/none"),
        ("disk_gb", 20, "50 or more"),
    ]:
        with pytest.raises(InvalidInput, match=named):
            engine.driver("lab", **{key: value}).check()
    with pytest.raises(NotFound, match="cpus"):
        engine.driver("lab").reservation("cpus")
    with pytest.raises(InvalidInput, match="instance's name"):
        engine.driver("lab").machine("zones/a/instances/b")
    assert world.changes == 0


def test_a_403_is_a_missing_permission_unless_it_is_a_rate_or_a_quota(engine):
    cloud = engine.driver("lab")
    for status, reason, expected in [
        (403, "forbidden", Forbidden),
        (403, "rateLimitExceeded", Unavailable),
        (403, "quotaExceeded", PoolError),
        (503, "backendError", Unavailable),
    ]:
        engine.refusals, engine.calls = {"instances": Refusal(status, reason, "compute.instances.list")}, []
        with pytest.raises(PoolError, match=r"compute\.instances\.list") as raised:
            cloud.machines()
        assert (type(raised.value), len(engine.calls)) == (expected, 1)


def test_only_assured_machines_are_free_and_the_start_is_the_future_reservations(engine):
    engine.reservations.counts = {"assuredCount": "0"}
    found = engine.driver("lab").reservation(engine.reservation_id)
    assert (found.nodes, found.free_nodes) == (3, 0)
    assert (found.start_ms, found.end_ms, found.ends_machines_ms) == (START_MS, END_MS, END_MS)


def test_nothing_is_launched_before_a_reservation_is_ready(engine, world):
    cloud, reservation = prepared(engine)
    engine.reservations.fields = {"status": "CREATING"}
    with pytest.raises(NoCapacity, match="CREATING"):
        cloud.launch(a_launch(reservation))
    engine.reservations.is_delivered, engine.reservations.start_ms = False, END_MS - 86_400_000
    promised = cloud.reservation(reservation.id)
    assert (promised.nodes, promised.free_nodes, promised.end_ms) == (3, 0, END_MS)
    with pytest.raises(NoCapacity, match="starts at 2099-12-31"):
        cloud.launch(a_launch(promised))
    assert world.live == []


def test_a_reservation_that_cannot_be_named_is_refused_and_never_taken_by_chance(engine, world):
    cloud, reservation = prepared(engine)
    head = cloud.launch(a_launch(reservation, "lab-head", "controller"))
    assert world.live[0].own["body"]["reservationAffinity"] == {"consumeReservationType": "NO_RESERVATION"}
    engine.reservations.fields = {"specificReservationRequired": False}
    with pytest.raises(InvalidInput, match="require-specific-reservation"):
        cloud.reservation(reservation.id)
    assert head.reservation is None


def test_a_shared_reservation_is_named_with_its_owner(engine):
    engine.reservations.owner = "buyer"
    engine.refusals = {"futureReservations": Refusal(403, "forbidden", "No")}
    cloud, id = launched(engine, reservation_project="buyer")
    assert cloud.machine(id).reservation == engine.reservation_id


def test_a_machine_in_one_block_of_the_reservation_is_in_the_reservation(engine):
    cloud, id = launched(engine)
    engine.instances.consumed = f"{engine.reservation_id}/reservationBlocks/block-0001"
    assert cloud.machine(id).reservation == engine.reservation_id


def test_a_machine_that_uses_another_reservation_is_deleted(engine, world):
    engine.instances.consumed = "other-0"
    with pytest.raises(PoolError, match="outside reservation"):
        launched(engine)
    assert (len(world.instances), world.live) == (1, [])


@pytest.mark.parametrize(
    ("shape", "gpu_type", "is_in_fabric"), [("a3-megagpu-8g", "h100", True), ("a9-new-8g", "h200", False)]
)
def test_mega_has_nine_networks_and_an_unknown_type_has_one(engine, world, shape, gpu_type, is_in_fabric):
    engine.reservations.shape = shape
    cloud, reservation = prepared(engine)
    cloud.launch(a_launch(reservation))
    assert (reservation.gpu_type, world.live[0].is_in_fabric) == (gpu_type, is_in_fabric)
    assert len(cloud.shared_parts(reservation)) == 8 * is_in_fabric


def test_a_network_of_the_same_name_is_neither_used_nor_deleted(engine, world):
    engine.networks.kinds["networks"]["lab-rdma"] = {"name": "lab-rdma"}
    with pytest.raises(InvalidInput, match="lab-rdma exists"):
        prepared(engine)
    assert (engine.driver("lab").clean_up(), world.changes) == ([], 0)


def test_only_controllers_get_the_identity_and_a_public_address(engine, world):
    cloud, reservation = prepared(engine, public_address=True)
    made = [
        cloud.launch(a_launch(reservation)),
        cloud.launch(a_launch(reservation, "lab-head", "controller")),
    ]
    accounts = [[one["email"] for one in made.own["body"].get("serviceAccounts", [])] for made in world.live]
    assert accounts == [[], [SETTINGS["service_account"]]]
    assert [one.public_address for one in made] == ["", "203.0.113.2"]
    assert (made[0].host, made[0].switches) == ("/block-1/rack-1/host-1", ("block-1", "rack-1"))


def test_an_operation_that_is_done_may_have_failed(engine):
    cloud, reservation = prepared(engine)
    for code, expected in [
        ("ZONE_RESOURCE_POOL_EXHAUSTED", NoCapacity),
        ("RESOURCE_OPERATION_RATE_EXCEEDED", NoCapacity),  # The same key would replay the failure for ever.
        ("QUOTA_EXCEEDED", PoolError),
        ("RESOURCE_NOT_FOUND", PoolError),
    ]:
        engine.instances.failures["insert"] = Failure(code)
        with pytest.raises(PoolError, match=code) as raised:
            cloud.launch(a_launch(reservation))
        assert type(raised.value) is expected


def test_an_unfinished_launch_is_taken_up_again(engine, world):
    cloud, reservation = prepared(engine)
    launch, engine.operations.looks = a_launch(reservation), 3
    with pytest.raises(Unavailable, match="has not ended"):
        engine.driver("lab", timeout_s=0).launch(launch)
    assert [one.state for one in cloud.machines()] == ["starting"]
    engine.reservations.fields = {"status": "UPDATING"}  # `NoCapacity` would say that nothing was launched.
    assert (cloud.launch(launch).state, len(world.instances)) == ("running", 1)


def test_a_replacement_is_launched_beside_its_forerunner(engine):
    cloud, reservation = prepared(engine)
    old, new = cloud.launch(a_launch(reservation)), cloud.launch(a_launch(reservation))
    assert (old.node, old.id == new.id) == (new.node, False)


def test_a_report_says_the_behaviour_and_its_repeat_spares_the_new_host(engine, world):
    cloud, id = launched(engine)
    for rule, behaviour in {
        "xid-79": "UNRECOVERABLE_GPU_ERROR",
        "gpu-wrong": "SILENT_DATA_CORRUPTION",
        "gpu-slow": "PERFORMANCE",
        "": "BEHAVIOR_UNSPECIFIED",
    }.items():
        complaint = replace(a_complaint(), rule=rule)
        assert cloud.withdraw(id, complaint) == cloud.withdraw(id, complaint)
        assert world.live[0].own["reasons"][0]["behavior"] == behaviour
    assert len(world.reported_hosts) == 4


def test_an_h100_waits_for_its_own_host(engine, world):
    world.booking.gpu_type, engine.instances.is_repair_slow = "h100", True
    cloud, id = launched(engine)
    assert "3 to 14 days" in cloud.withdraw(id, a_complaint())
    assert "repairing" in cloud.withdraw(id, a_complaint())
    cloud.reboot(id), cloud.start(id)
    assert (cloud.machine(id).state, cloud.machine(id).reservation) == ("repairing", engine.reservation_id)


def test_a_machine_is_not_deleted_under_its_report(engine, world):
    cloud, id = launched(engine)
    engine.operations.looks = 3
    with pytest.raises(Unavailable):
        engine.driver("lab", timeout_s=0).withdraw(id, a_complaint())
    cloud.delete(id)
    assert (world.reported_hosts, world.live) == (["host-1"], [])


@pytest.mark.parametrize("why", ["not reservation-bound", "rate-limited"])
def test_a_machine_whose_report_is_refused_is_stopped(engine, world, why):
    if why == "rate-limited":
        engine.instances.failures["reportHostAsFaulty"] = Failure("RESOURCE_OPERATION_RATE_EXCEEDED")
    else:
        engine.reservations.fields = {"deploymentType": "DEPLOYMENT_TYPE_UNSPECIFIED"}
    cloud, id = launched(engine)
    assert "not reported" in cloud.withdraw(id, a_complaint())
    assert (cloud.machine(id).state, world.reported_hosts) == ("stopped", [])
    cloud.reboot(id)
    assert cloud.machine(id).state == "running"


@pytest.mark.parametrize(("can_reschedule", "state"), [(True, "repairing"), (False, "stopped")])
def test_an_adopted_machine_in_maintenance_is_not_taken_for_running(engine, world, can_reschedule, state):
    cloud, id = launched(engine)
    engine.instances.can_reschedule, engine.instances.is_repair_slow = can_reschedule, True
    world.live[0].tags, world.live[0].maintenance_ms = {}, END_MS
    assert [one.why for one in cloud.maintenance([id])] == ["host maintenance: planned update"]
    cloud.maintain(id), cloud.maintain(id)
    assert cloud.machine(id).state == state
