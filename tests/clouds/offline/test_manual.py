"""Each cloud's example in the manual builds a cluster, through the real command, driver and SDK."""

import asyncio
import json
import re

import msgspec
import pytest
from click.testing import CliRunner

from gpupool.cli.main import app
from gpupool.cluster.builder import cloud_steps
from gpupool.cluster.builder.record import Record, document_of
from gpupool.home import Home
from gpupool.providers.clouds import connect
from gpupool.readers.cluster_file import read_cluster
from tests.docs.pages import ROOT, blocks
from tests.support.keeping import Rig, seat_of

_SUBSCRIPTION = "00000000-aaaa-0000-0000-000000000000"
OWN_NAMES = {
    "aws": {
        "subnet-0aaaaaaaaaaaaaaaa": "subnet-01",
        "subnet-0cccccccccccccccc": "subnet-02",
        "ami-0bbbbbbbbbbbbbbbb": "ami-01",
        "sg-0dddddddddddddddd": "sg-00",
    },
    "azure": {
        "00000000-0000-0000-0000-000000000000": _SUBSCRIPTION,
        "/ID/resourceGroups/research/": f"/{_SUBSCRIPTION}/resourceGroups/Gpus/",
        "resource_group: research": "resource_group: Gpus",
    },
    "digitalocean": {
        "00000000-0000-4000-8000-000000000000": "vpc-1",
        "gpu-cluster": "walled",
        "12345678": "501",
    },
    "gcp": {
        "h200-block": "reserved-01",
        "projects/acme-ml/global/images/family/gpu-ubuntu": "projects/pictures/global/images/family/gpu",
        "acme-ml": "acme",
        "subnetwork: gpus": "subnetwork: main",
    },
    "nebius": {"capacityblockgroup-e00example": "capacityblockgroup-e00block10", "e00example": "e00a"},
    "oci": {
        "capacityreservation.oc1.iad.example": "capacityreservation.oc1.iad.aaaaaaaa01",
        "compartment.oc1..example": "compartment.oc1..research",
        "subnet.oc1.iad.example": "subnet.oc1.iad.private",
        "image.oc1.iad.example": "image.oc1.iad.gpu",
    },
}
"""What a reader would replace with the names in their own account. All else stays as the page has it."""


@pytest.fixture
def example(request, stand_in, world, tmp_path, monkeypatch):
    name = request.node.callspec.params["stand_in"]
    (_, text), *_ = blocks(ROOT / f"docs/clouds/{name}.md", "yaml")
    for placeholder, own in OWN_NAMES[name].items():
        assert placeholder in text
        text = text.replace(placeholder, own)
    (file := tmp_path / "cluster.yaml").write_text(text)
    world.booking.nodes, world.booking.gpu_type = 4, "h200" if name in ("digitalocean", "gcp") else "h100"
    if name == "azure":
        stand_in.machines.has_contract = True
    # Only the address and the credentials are the stand-in's.
    monkeypatch.setattr(
        f"gpupool.providers.{name}.driver.connect",
        lambda settings, cluster: stand_in.driver(cluster, **dict(settings)),
    )
    monkeypatch.setenv("GPUPOOL_HOME", str(tmp_path / "home"))
    return file


def answer_of(*words):
    done = CliRunner().invoke(app, ["cluster", *map(str, words), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_a_clouds_example_is_planned_and_its_machines_are_made(example, world, tmp_path):
    spec = read_cluster(example).spec
    (listed,) = (one for one in answer_of("reservations", "-f", example) if one["id"] == spec.reservation)
    assert {"start", "end", "price_per_gpu_hour"} <= set(listed["commitment"])
    plan = "\n".join(answer_of("create", "-f", example, "--dry-run")["changes"])
    assert f"launch research-head, a {spec.cloud.controller_shape} " in plan
    assert f"count 32 {world.booking.gpu_type} GPUs as a commitment" in plan
    assert world.changes == 0

    cloud, record = connect(spec), Record(Home.from_environment(), spec)
    account = asyncio.run(cloud_steps.look_at(cloud, record))
    with record.held():
        head = asyncio.run(cloud_steps.launch_head(account, record))
    assert bool(head.public_address) == spec.cloud.public_address

    seat = msgspec.structs.replace(seat_of("head", 200), name=head.node, origin="controller")
    rig = Rig(tmp_path, document_of(spec), [seat], cloud, world).settle()
    assert rig.states() == {f"research-00{number}": "ready" for number in range(1, 5)}
    nodes = [("reserved", True)] * 4
    assert [(one.billing, one.is_in_fabric) for one in world.live] == [("controller", False), *nodes]


@pytest.mark.parametrize("stand_in", ["oci"], indirect=True)
def test_the_plan_says_when_a_lack_of_dates_makes_no_commitment(example):
    example.write_text(re.sub(r"(?m)^commitment:.*\n", "", example.read_text()))
    plan = "\n".join(answer_of("create", "-f", example, "--dry-run")["changes"])
    assert "as no commitment, so that its hours have no cost: the cloud does not tell its `start`" in plan
