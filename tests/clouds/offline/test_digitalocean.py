"""The traps of DigitalOcean and pydo."""

import subprocess
from dataclasses import replace
from functools import partial
from ipaddress import IPv4Interface

import pydo
import pytest
from azure.core.pipeline.policies import HeadersPolicy
from pydantic import ValidationError

from gpupool.domain.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    NotFound,
    PoolError,
    Unauthenticated,
    Unavailable,
)
from gpupool.domain.specs.clouds.digitalocean import DigitalOcean
from gpupool.providers.cloud import MAX_USER_DATA_BYTES, NoCapacity
from gpupool.providers.digitalocean.driver import connect
from tests.support.clouds.digitalocean import refusal, standing_in
from tests.support.clouds.json_server import HangUp
from tests.support.clouds.launching import a_complaint, a_launch


@pytest.fixture
def ocean(world):
    with standing_in(world) as served:
        yield served


@pytest.fixture
def cloud(ocean):
    return ocean.driver("lab")


@pytest.fixture
def contract(cloud, ocean):
    return cloud.reservation(ocean.reservation_id)


def by_hand(ocean, **changes):
    body = {
        "name": "theirs",
        "region": "atl1",
        "size": ocean.size,
        "image": 7001,
        "vpc_uuid": "vpc-1",
    }
    return body | changes


def is_create(call):
    return (call.method, call.path) == ("POST", "/v2/droplets")


def test_the_token_comes_from_the_environment_and_the_head_can_have_its_own(ocean, monkeypatch):
    settings = DigitalOcean(**ocean.settings)
    with pytest.raises(Unauthenticated, match="Set DIGITALOCEAN_TOKEN"):
        connect(settings, "lab")
    monkeypatch.setenv("DIGITALOCEAN_TOKEN", "sec\nret")
    with pytest.raises(Unauthenticated, match="token alone") as failure:
        connect(settings, "lab")
    assert "sec" not in failure.value.message
    monkeypatch.setenv("DIGITALOCEAN_TOKEN", "mine\n")
    assert connect(settings, "lab").head_environment() == {"DIGITALOCEAN_TOKEN": "mine"}
    monkeypatch.setenv("DIGITALOCEAN_HEAD_TOKEN", "heads")
    assert connect(settings, "lab").head_environment() == {"DIGITALOCEAN_TOKEN": "heads"}


def test_connect_sends_a_create_only_once(ocean, world, monkeypatch):
    signer = HeadersPolicy({"Authorization": "Bearer dummy"})
    monkeypatch.setattr(
        pydo, "Client", partial(pydo.Client, endpoint=ocean.url, authentication_policy=signer)
    )
    monkeypatch.setenv("DIGITALOCEAN_ACCESS_TOKEN", "dummy")
    cloud, world.lost_replies, ocean.lag = connect(DigitalOcean(**ocean.settings), "lab"), 1, 0
    assert (cloud.launch(a_launch(cloud.reservation("declared"))).state, len(world.instances)) == (
        "running",
        1,
    )


def test_a_size_without_the_suffix_is_no_contract(ocean):
    for changes, words in [
        ({"declared": {"shape": "gpu-h100x8-640gb", "nodes": 2}}, "billed on demand"),
        ({"ssh_keys": []}, "at least 1"),
        ({"fabric_network": "192.168.50.0/24"}, "/16"),
    ]:
        with pytest.raises(ValidationError, match=words):
            DigitalOcean(**ocean.settings | changes)
    settings = DigitalOcean(**ocean.settings)
    assert DigitalOcean(**settings.document()) == settings


def test_wrong_settings_are_named(ocean):
    for key, value, words in [
        ("vpc", "vpc-9", "vpc-9"),
        ("vpc", "vpc-2", "nyc2"),
        ("fabric_network", "10.0.0.0/16", "overlaps"),
        ("declared", {"shape": "gpu-b300x8-2304gb-contracted", "nodes": 1}, "Support must enable"),
        ("controller_shape", "g-8vcpu-32", "Did you mean 'g-8vcpu-32gb'"),
        ("disk_gb", 200, "100 GB"),
        ("controller_image", "7002", "7002"),
        ("ssh_keys", 502, "502"),
        ("firewall_tag", "open", "open to the internet"),
    ]:
        with pytest.raises(InvalidInput, match=words) as failure:
            ocean.driver("lab", **{key: [value] if key == "ssh_keys" else value}).check()
        assert failure.value.field == ("digitalocean", key)


def test_a_droplet_is_born_behind_the_firewall_with_a_key_and_plain_user_data(ocean, contract, world):
    cloud = ocean.driver("lab", controller_image=7001, public_address=True)
    launch = replace(a_launch(contract, "lab-head", "controller"), user_data="#" * MAX_USER_DATA_BYTES)
    head, body = cloud.launch(launch), world.live[0].own["body"]
    assert ("walled" in body["tags"], body["ssh_keys"], body["image"]) == (True, [501], 7001)
    assert (head.address, head.public_address, body["user_data"]) == (
        "10.0.0.2",
        "203.0.113.1",
        launch.user_data,
    )
    assert ocean.driver("lab").machine(head.id).public_address == ""


def test_gpu_droplets_are_listed_although_the_default_list_omits_them(cloud, ocean, contract):
    node = cloud.launch(a_launch(contract))
    assert ocean.client().droplets.list(tag_name="gpupool-cluster:lab")["droplets"] == []
    assert cloud.machines() == [node]


def test_a_list_that_shrinks_between_its_pages_is_read_again(cloud, ocean, contract, world):
    first, *others = [cloud.launch(a_launch(contract, f"lab-00{n}")) for n in range(3)]

    def shrink(call):
        if call.query["page"] == "2":
            world.delete(world.instances[int(first.id)])

    ocean.before = shrink
    assert cloud.machines() == others


def test_anyones_droplets_in_the_region_count_even_while_off(cloud, ocean, contract, world):
    ocean.lag = 0
    for changes in ({}, {}, {"size": "gpu-h100x8-640gb"}):
        ocean.create(by_hand(ocean, **changes))
    world.stop(world.live[0])
    assert [cloud.machine(id).reservation for id in "123"] == [contract.id, contract.id, None]
    cloud.launch(a_launch(contract))
    with pytest.raises(NoCapacity, match="3 are declared"):
        cloud.launch(a_launch(contract, "lab-002"))
    assert (len(world.instances), cloud.reservation(contract.id).free_nodes) == (4, 0)
    ocean.create(by_hand(ocean, region="nyc2", vpc_uuid="vpc-2"))
    assert cloud.machine("5").reservation is None


def test_the_loser_of_a_race_for_the_last_slot_is_destroyed(ocean, contract, world):
    world.booking.nodes = 1
    ocean.before = lambda call: is_create(call) and ocean.create(by_hand(ocean)) and None
    with pytest.raises(NoCapacity):
        ocean.driver("lab").launch(a_launch(contract))
    assert [one.own["body"]["name"] for one in world.live] == ["theirs"]


def test_a_create_that_is_answered_with_500_is_sent_once_and_looked_for(cloud, ocean, contract, world):
    world.lost_replies, ocean.lag = 2, 3
    assert cloud.launch(a_launch(contract)).state == "running"
    assert len(world.instances) == 1
    ocean.client(options={"retry_backoff_factor": 0}).droplets.create(by_hand(ocean))
    assert len(world.instances) == 3, "pydo by itself makes two"


def test_a_droplet_that_is_listed_too_late_leaves_no_twin(ocean, contract, world):
    launch, world.lost_replies, ocean.lag = a_launch(contract), 1, 2
    with pytest.raises(Unavailable, match="server-side"):
        ocean.driver("lab", timeout_s=0).launch(launch)
    ocean.lag = 0
    assert ocean.driver("lab").launch(launch).id == "1"
    assert [one.state for one in world.instances.values()] == ["running", "gone"]


def test_a_droplet_that_vanishes_while_it_is_built_is_a_certain_failure(cloud, ocean, contract, world):
    ocean.before = lambda call: [world.delete(one) for one in world.live] and None
    with pytest.raises(PoolError, match="failed to build"):
        cloud.launch(a_launch(contract))


def test_refusals_are_told_apart(ocean, contract):
    def hang_up():
        raise HangUp

    cloud = ocean.driver("lab", timeout_s=0)
    for reply, kind, words in [
        (lambda: refusal("Size is not available in this region."), NoCapacity, "no room"),
        (lambda: refusal("The image is not available in the selected region."), InvalidInput, "image"),
        (lambda: refusal("creating this will exceed your droplet limit"), PoolError, "support"),
        (lambda: refusal("Droplet already has a pending event."), Unavailable, "busy"),
        (lambda: (403, {"message": "not authorized"}), Forbidden, "scopes"),
        (lambda: (429, {"message": "slow"}, {"retry-after": "7"}), Unavailable, "^Digital.* 7 s"),
        (lambda: (502, None), Unavailable, "502"),
        (hang_up, Unavailable, "no usable answer"),
    ]:
        ocean.before = lambda call, reply=reply: is_create(call) and reply()
        with pytest.raises(kind, match=words):
            cloud.launch(a_launch(contract))


def test_the_body_of_a_404_is_not_taken_for_a_droplet(cloud, ocean):
    assert ocean.client().droplets.get(9)["id"] == "not_found"
    assert [cloud.machine(id) for id in ("9", "0", "i-09")] == [None] * 3
    with pytest.raises(NotFound):
        cloud.reboot("9")


def test_a_droplet_that_is_off_is_powered_on_and_a_failed_action_is_told(cloud, ocean, contract, world):
    id = cloud.launch(a_launch(contract)).id
    for step in (cloud.reboot, cloud.start):
        world.stop(world.live[0])
        step(id)
        assert cloud.machine(id).state == "running"
    cloud.start(id)
    ocean.before = lambda call: world.stop(world.live[0]) if call.method == "POST" else None
    with pytest.raises(PoolError, match="power_cycle"):
        cloud.reboot(id)


def test_a_withdrawal_names_the_droplet_for_support_and_tags_go_last(cloud, contract, world):
    id = cloud.launch(a_launch(contract)).id
    with pytest.raises(Conflict):
        cloud.clean_up()
    assert f"Droplet {id} is destroyed" in cloud.withdraw(id, a_complaint())
    assert (world.live, len(cloud.clean_up()), world.parts) == ([], 3, {})


def test_each_rail_has_its_own_subnet_and_each_node_its_own_address(cloud, contract, tmp_path):
    def configure(ordinal):
        (root := tmp_path / str(ordinal)).joinpath("systemd/network").mkdir(parents=True)
        script = "\n".join(["networkctl() { :; }", *cloud.fabric_commands(contract, ordinal)])
        subprocess.run(["sh", "-ec", script.replace("/etc/", f"{root}/")], check=True)
        assert "NCCL_CROSS_NIC=0\n" in (root / "nccl.conf").read_text()
        files = [path.read_text().split() for path in root.glob("systemd/network/*.network")]
        units = [dict(line.split("=") for line in lines if "=" in line) for lines in files]
        assert {unit["MTUBytes"] for unit in units} == {"4200"}
        return {unit["Name"]: IPv4Interface(unit["Address"]) for unit in units}

    first, last = configure(1), configure(2048)
    assert set(first) == {f"eth{n}" for n in range(2, 18)}
    assert len({one.network for one in first.values()}) == 16
    assert all(first[card].network == last[card].network and first[card] != last[card] for card in first)
