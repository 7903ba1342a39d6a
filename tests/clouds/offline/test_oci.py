"""The traps of OCI."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
from cryptography.hazmat.primitives import serialization
from oci.auth import signers
from pydantic import ValidationError

from gpupool.domain.errors import Forbidden, InvalidInput, NotFound, PoolError, Unauthenticated, Unavailable
from gpupool.domain.specs.clouds.oci import Oci
from gpupool.providers.cloud import MAX_USER_DATA_BYTES, NoCapacity
from gpupool.providers.oci import credentials
from gpupool.providers.oci.credentials import default_clients
from gpupool.providers.oci.driver import connect
from tests.support.clouds.launching import a_complaint, a_launch
from tests.support.clouds.oci import SETTINGS, private_key, standing_in
from tests.support.clouds.oci.capacity import part
from tests.support.clouds.oci.instances import instant
from tests.support.clouds.oci.wire import COMPARTMENT, DOMAIN, TENANCY, Refusal, ocid, unseen
from tests.support.clouds.world import END_MS, START_MS

POOL_OF_TWO = {"declared": {"shape": "BM.GPU.H100.8", "nodes": 2}, "availability_domain": DOMAIN}


@pytest.fixture
def core(world):
    with standing_in(world) as served:
        yield served


def prepared(core, **settings):
    cloud = core.driver("lab", **settings)
    reservation = cloud.reservation("declared" if "declared" in settings else core.reservation_id)
    cloud.prepare(reservation)
    return cloud, reservation


def launched(core):
    cloud, reservation = prepared(core)
    return cloud, cloud.launch(a_launch(reservation)).id


@pytest.mark.parametrize("text", [None, "no sections", "[DEFAULT]\n", "[DEFAULT]\nkey_file=/no/key.pem\n"])
def test_missing_credentials_are_named_with_the_fix(monkeypatch, tmp_path, text):
    monkeypatch.setenv("OCI_CONFIG_FILE", str(tmp_path / "config"))
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(Unauthenticated, match="oci setup config"):
        connect(Oci(**SETTINGS), "lab")


def write_profile(monkeypatch, tmp_path, has_token):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "key").write_bytes(private_key().private_bytes(*form) + b"OCI_API_KEY")
    (tmp_path / "token").write_text("dummy\n")
    identity = f"security_token_file={tmp_path}/token" if has_token else "user=ocid1.user.oc1..ana"
    (tmp_path / "config").write_text(
        f"[work]\ntenancy={TENANCY}\nregion=uk-london-1\nkey_file={tmp_path}/key\n"
        f"fingerprint={':'.join(['00'] * 16)}\n{identity}"
    )
    monkeypatch.setenv("OCI_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("OCI_CLI_PROFILE", "work")


@pytest.mark.parametrize("has_token", [False, True])
def test_a_profile_is_used_in_the_clusters_region(monkeypatch, tmp_path, has_token):
    write_profile(monkeypatch, tmp_path, has_token)
    client = default_clients("us-ashburn-1").compute.base_client
    assert "us-ashburn-1" in client.endpoint
    assert client.signer.api_key.startswith("ST$dummy" if has_token else TENANCY)


def test_connect_signs_with_the_profile(core, monkeypatch, tmp_path):
    write_profile(monkeypatch, tmp_path, has_token=True)
    monkeypatch.setattr(credentials, "Clients", partial(credentials.Clients, service_endpoint=core.url))
    assert connect(Oci(**SETTINGS), "lab").reservation(core.reservation_id).nodes == 3


def test_the_head_signs_as_its_machine(core, monkeypatch):
    machine = signers.InstancePrincipalsSecurityTokenSigner
    # The real one would call the metadata server.
    monkeypatch.setattr(machine, "__init__", lambda self: setattr(self, "tenancy_id", TENANCY))
    for name, value in core.driver("lab").head_environment().items():
        monkeypatch.setenv(name, value)
    clients = default_clients("us-ashburn-1")
    assert (clients.tenancy, type(clients.compute.base_client.signer)) == (TENANCY, machine)


def test_wrong_settings_are_named_before_anything_is_made(core, world):
    for key, value in {
        "subnet": SETTINGS["image"],
        "disk_gb": 49,
        "declared": POOL_OF_TWO["declared"],
    }.items():
        with pytest.raises(ValidationError, match=key):
            Oci(**SETTINGS | {key: value})
    for settings, named in [
        ({"compartment": COMPARTMENT + "x"}, "researchx"),
        ({"subnet": ocid("subnet", "none")}, "`subnet`"),
        ({"subnet": ocid("subnet", "private"), "public_address": True}, "is private"),
        ({"security_groups": ocid("networksecuritygroup", "none")}, "`security_groups`"),
        ({"controller_image": ocid("image", "none")}, "`controller_image`"),
        ({"controller_shape": "VM.None"}, "VM.None"),
    ]:
        with pytest.raises((InvalidInput, Forbidden), match=named):
            core.driver("lab", **settings).check()
    for id in ("declared", "a/b", ocid("capacityreservation", "cpus"), ocid("capacityreservation", "ended")):
        with pytest.raises(NotFound, match=id):
            core.driver("lab").reservation(id)
    with pytest.raises(InvalidInput, match="no compute cluster"):
        prepared(core, compute_cluster=ocid("computecluster", "none"))
    assert world.changes == 0


def test_a_500_is_a_shortage_only_by_its_words_and_nothing_is_tried_twice(core):
    cloud, reservation = prepared(core)
    for refusal, expected in [
        (Refusal(500, "InternalError", "Out of host capacity."), NoCapacity),
        (Refusal(500, "InternalError", "Something went wrong"), Unavailable),
        (Refusal(400, "LimitExceeded", "The limit is reached"), PoolError),
    ]:
        core.refusals, core.calls = {("POST", "instances"): refusal}, []
        with pytest.raises(PoolError) as raised:
            cloud.launch(a_launch(reservation))
        assert (type(raised.value), [call.method for call in core.calls].count("POST")) == (expected, 1)


def test_a_shortage_may_come_after_the_launch_was_accepted(core, world):
    world.failing_operations, core.instances.failure = 1, "Out of host capacity."
    with pytest.raises(NoCapacity, match="Out of host capacity"):
        launched(core)
    assert world.live == []


def test_a_full_or_changing_reservation_is_not_asked(core, world):
    world.booking.nodes = 0
    with pytest.raises(NoCapacity, match="no free host"):
        launched(core)
    world.booking.nodes, core.capacity.state = 3, "UPDATING"
    with pytest.raises(NoCapacity, match="UPDATING"):
        launched(core)
    assert world.instances == {}


def test_launches_at_once_do_not_spill_even_for_a_while(core, world):
    world.booking.nodes = 1
    cloud, reservation = prepared(core)
    with ThreadPoolExecutor(8) as threads:
        tries = [threads.submit(cloud.launch, a_launch(reservation, f"lab-00{n}")) for n in range(8)]
    assert sum(isinstance(one.exception(), NoCapacity) for one in tries) == 7
    assert len(world.instances) == 1


def test_a_machine_that_spilled_is_deleted(core, world):
    world.booking.nodes, core.capacity.is_count_stale = 1, True
    cloud, _ = launched(core)
    with pytest.raises(PoolError, match="outside reservation") as failure:
        cloud.launch(a_launch(cloud.reservation(core.reservation_id), "lab-002"))
    assert failure.type is PoolError, "a wait for capacity would launch one on demand every minute"
    assert (len(world.instances), [one.billing for one in world.live]) == (2, ["reserved"])


def test_a_reservation_is_counted_by_shape_and_matched_in_its_fault_domain(core, world):
    full = part("BM.GPU.H100.8", 2, 2) | {"faultDomain": "FAULT-DOMAIN-1"}
    core.capacity.fault_domain = "FAULT-DOMAIN-2"
    core.capacity.other_parts = [full, part("VM.Standard.E5.Flex", 9), part("BM.GPU.B200.8", 7)]
    with pytest.raises(InvalidInput, match=r"BM\.GPU\.B200\.8 and BM\.GPU\.H100\.8"):
        prepared(core)
    cloud, reservation = prepared(core, shape="BM.GPU.H100.8")
    cloud.launch(a_launch(reservation))
    assert (reservation.nodes, reservation.free_nodes, world.live[0].billing) == (5, 3, "reserved")


@pytest.mark.parametrize("what_fails", ["the list", "the token"])
def test_a_lost_reply_for_the_last_slot_is_recovered_either_way(core, world, what_fails):
    world.booking.nodes = 1
    cloud, reservation = prepared(core)
    launch, world.lost_replies = a_launch(reservation), 1
    with pytest.raises(Unavailable):
        cloud.launch(launch)
    core.is_list_stale = what_fails == "the list"
    if what_fails == "the token":
        core.instances.by_token.clear()
    assert (cloud.launch(launch).state, len(world.instances)) == ("running", 1)


def test_a_throttled_launch_is_counted_anew(core, world):
    cloud, reservation = prepared(core)
    launch, core.refusals[("POST", "instances")] = a_launch(reservation), Refusal(429, "TooManyRequests", "")
    with pytest.raises(Unavailable):
        cloud.launch(launch)
    world.booking.nodes, core.refusals = 0, {}
    with pytest.raises(NoCapacity):
        cloud.launch(launch)
    assert world.instances == {}


def test_a_pool_of_hosts_is_held_to_its_declared_count_and_its_sound_hosts(core, world):
    cloud, pool = prepared(core, **POOL_OF_TWO)
    assert (pool.is_declared, pool.free_nodes, pool in cloud.reservations()) == (True, 2, True)
    core.capacity.hosts_in_repair = 2
    assert cloud.reservation("declared").free_nodes == 1
    core.refusals["computeHosts"] = unseen()
    made = [cloud.launch(a_launch(pool, f"lab-00{n}")) for n in (1, 2)]
    assert [(one.reservation, one.switches) for one in made] == [("declared", ())] * 2
    with pytest.raises(NoCapacity):
        cloud.launch(a_launch(pool, "lab-003"))
    with pytest.raises(InvalidInput, match="on-demand"):
        cloud.launch(a_launch(pool, "lab-003", "on-demand"))
    assert (len(world.instances), world.free_nodes) == (2, 3)


def test_a_repeat_that_overfills_a_declared_pool_is_deleted(core, world):
    cloud, pool = prepared(core, **POOL_OF_TWO)
    late, core.refusals[("POST", "instances")] = a_launch(pool, "lab-003"), Refusal(503, "Busy", "Later")
    with pytest.raises(Unavailable):
        cloud.launch(late)
    core.refusals.clear()
    first = [cloud.launch(a_launch(pool, f"lab-00{n}")) for n in (1, 2)]
    with pytest.raises(NoCapacity):
        cloud.launch(late)
    assert cloud.machines() == first


def test_an_existing_compute_cluster_is_used_and_kept(core, world):
    theirs = core.capacity.make_compute_cluster({"availabilityDomain": DOMAIN, "compartmentId": COMPARTMENT})
    cloud, reservation = prepared(core, compute_cluster=theirs["id"])
    machine = cloud.launch(a_launch(reservation))
    assert (world.live[0].is_in_fabric, cloud.shared_parts(reservation)) == (True, [])
    cloud.delete(machine.id)
    assert (cloud.clean_up(), list(world.parts)) == ([], [theirs["id"]])


def test_only_controllers_get_the_identity_and_a_public_address(core, world):
    cloud, reservation = prepared(core, public_address=True)
    longest = replace(a_launch(reservation), user_data="x" * MAX_USER_DATA_BYTES)
    made = [cloud.launch(longest), cloud.launch(a_launch(reservation, "lab-head", "controller"))]
    assert [one.own["defined"].get("gpupool") for one in world.live] == [None, {"controller": "lab"}]
    assert [(one.public_address, one.host) for one in made] == [("", "host-1"), ("203.0.113.2", "")]


def test_addresses_are_read_in_bulk_and_only_once(core, world):
    cloud, reservation = prepared(core)
    made = [cloud.launch(a_launch(reservation, f"lab-00{n}")) for n in (1, 2, 3)]
    fresh, core.calls = core.driver("lab"), []
    assert fresh.machines() == made
    assert not any("/vnics/" in call.path for call in core.calls)
    core.calls = []
    assert fresh.machines() == made
    assert {call.path for call in core.calls} == {"/20160918/instances"}


def test_a_lost_permission_is_not_a_lost_machine(core):
    cloud, id = launched(core)
    assert cloud.machine(ocid("instance", "99")) is None
    for refused in (("DELETE", "instances"), "instances"):
        core.refusals = {refused: unseen()}
        with pytest.raises(Forbidden, match="policy"):
            cloud.delete(id)
    with pytest.raises(Forbidden):
        cloud.machine(id)


def test_a_report_keeps_the_other_tags_and_no_volume_outlives_the_machine(core, world):
    cloud, id = launched(core)
    world.parts["data volume 1"] = {}
    cloud.withdraw(id, a_complaint())
    assert set(world.instances[1].own["defined"]) == {"Oracle-Tags", "ComputeInstanceHostActions"}
    assert [name for name in world.parts if "volume" in name] == []


def test_without_the_tag_namespace_the_machine_still_leaves(core, world):
    core.instances.namespaces.remove("ComputeInstanceHostActions")
    cloud, id = launched(core)
    assert "not reported, which needs the defined tag" in cloud.withdraw(id, a_complaint())
    assert (world.live, world.reported_hosts) == ([], [])


def test_an_adopted_machine_is_never_terminated(core, world):
    cloud, id = launched(core)
    world.live[0].tags, changes = {}, world.changes
    for attempt in (lambda: cloud.withdraw(id, a_complaint()), lambda: cloud.maintain(id)):
        with pytest.raises(Forbidden, match="Terminate it yourself"):
            attempt()
    assert world.changes == changes


def test_a_stopped_machine_holds_its_slot_and_a_reboot_starts_it(core, world):
    cloud, id = launched(core)
    world.stop(world.live[0])
    assert (cloud.machine(id).state, cloud.reservation(core.reservation_id).free_nodes) == ("stopped", 2)
    cloud.reboot(id)
    assert cloud.machine(id).state == "running"


def test_only_the_first_maintenance_that_disturbs_is_given(core, world):
    cloud, id = launched(core)
    world.live[0].maintenance_ms = END_MS - 1000
    core.instances.other_events = [
        {
            "instanceId": id,
            "lifecycleState": state,
            "instanceAction": action,
            "timeWindowStart": instant(at_ms),
        }
        for state, action, at_ms in [
            ("SUCCEEDED", "STOP", START_MS),
            ("SCHEDULED", "NONE", START_MS),
            ("SCHEDULED", "TERMINATE", END_MS),
        ]
    ]
    assert [(one.why, one.due_ms) for one in cloud.maintenance([id])] == [
        ("hardware replacement, by stop", END_MS - 1000)
    ]
