"""One cluster's life in a stand-in for AWS that boots test hosts, step by step."""

import json
import re
import uuid

import pytest

from gpupool.providers.cloud import Launch
from tests.support.clouds.booting import booting_aws
from tests.support.hosts.site import Site
from tests.support.machine_room import XID_79
from tests.support.operator import Operator
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ASK_METADATA = """python3 -c 'import socket; print(socket.socket().connect_ex(("169.254.169.254", 80)))'"""
SERVE_METADATA = """ip address add 169.254.169.254/32 dev lo
systemd-run --quiet python3 -m http.server --bind 169.254.169.254 80"""
REDEEM = """cd /opt/gpupool; bin/python -c '
import json, sys
from gpupool.cluster.machine.installer import call
invitation = json.load(sys.stdin)
call(invitation | {"secret": invitation["token"]}, "/join", json.dumps({"secret": "x" * 64}).encode())'"""


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    with Site(baked=True) as site, site.inside(), booting_aws(site) as aws:
        operator = Operator(site, tmp_path_factory.mktemp("operator"))
        operator.aws, operator.world = aws, aws.world
        (config := operator.folder / "aws-config").write_text(aws.world.aws_config)
        operator.env |= {"AWS_CONFIG_FILE": str(config), "AWS_EC2_METADATA_DISABLED": "true"}
        operator.write(
            {"health": {"rules": {"xid-79": "replace"}}},
            provider="aws",
            aws=aws.settings,
            reservation=aws.reservation_id,
            commitment={"price_per_gpu_hour": "2.10"},
            nodes=2,
            storage="head-nfs",
            users={"ana": {}},
        )
        yield operator
        operator.sign_out()


def test_what_is_wrong_is_reported_before_anything_is_made(operator):
    world, right = operator.world, dict(operator.spec)
    assert (
        "There are no AWS credentials"
        in operator.create(status=1, env={"AWS_CONFIG_FILE": "/dev/null"}).stderr
    )
    (hidden := operator.folder / "no-sdk").mkdir()
    (hidden / "boto3.py").write_text("raise ModuleNotFoundError(\"No module named 'boto3'\", name='boto3')")
    assert 'pip install ".[aws]"' in operator.create(status=2, env={"PYTHONPATH": str(hidden)}).stderr
    operator.write(reservation="cr-0000000000000dead")
    assert re.search(
        rf"cluster.yaml:\d+: .*dead.*The account has: .*{right['reservation']}",
        operator.create(status=2).stderr,
    )
    operator.write(**right | {"nodes": 4})
    assert "it needs 4 nodes, spares included" in operator.create(status=2).stderr
    operator.write(**right)

    listed = json.loads(operator.cluster("reservations", "-f", operator.file, "--json").stdout)
    assert (len(listed), listed[-1]["commitment"]["gpus"]) == (4, 24)
    plan = operator.create("--dry-run").stdout
    assert "launch lab-head, a m6i.2xlarge that is billed on demand" in plan
    assert f"launch 2 nodes into reservation {right['reservation']}" in plan
    assert (world.changes, operator.home.exists()) == (0, False)


def test_create_adopts_a_machine_and_launches_nothing_twice(operator):
    world, site, theirs = operator.world, operator.site, operator.aws.driver("theirs")
    theirs.prepare(reservation := theirs.reservation(operator.aws.reservation_id))
    operator.adopted = theirs.launch(Launch("old", str(uuid.uuid4()), "", reservation))
    operator.their_parts = dict(world.parts)
    site.hosts[operator.adopted.address].wait_until_up()
    operator.write(nodes=3)
    assert "it has room for 2 more, and 3 nodes must be launched" in operator.create(status=2).stderr

    operator.write(nodes=2, adopt=[operator.adopted.id])
    world.lost_replies = 1
    with operator.start("create", "-f", operator.file, "--yes") as first:
        eventually(lambda: len(world.instances) == 2, "the head's launch")
        first.kill()
    world.lost_replies = 2
    operator.create()
    operator.sign_in()
    assert [one.billing for one in world.instances.values()] == ["reserved", "controller", "reserved"]
    assert {name: (one["origin"], one["state"]) for name, one in operator.machines().items()} == {
        "lab-head": ("controller", "ready"),
        "ip-1": ("adopted", "ready"),
        "lab-001": ("reserved", "ready"),
    }
    assert [(one.gpus, float(one.price_per_gpu_hour)) for one in operator.client.usage().commitments] == [
        (24, 2.1)
    ]
    changes = world.changes
    assert ("There is nothing to change." in operator.create().stdout, world.changes) == (True, changes)


def test_user_data_is_valid_and_holds_nothing_that_still_works(operator):
    head, node = (operator.world.named(name) for name in ("lab-head", "lab-001"))
    at_head = head.own["test_host"]
    for machine in (head, node):
        check = "cat > /tmp/user-data; cloud-init schema --config-file /tmp/user-data"
        assert at_head.run(check, machine.user_data).stdout.startswith("Valid cloud-config")
        assert len(machine.user_data.encode()) < 16_000
    first_key = json.loads(head.user_data.partition("\n")[2])["ssh_keys"]["ed25519_public"].split()[1]
    offered = operator.site.run(["ssh-keyscan", head.address]).stdout
    assert ("ssh-ed25519" in offered, first_key in offered) == (True, False)
    invitation = json.loads(node.user_data.partition("\n")[2])["write_files"][1]["content"]
    assert "has been used" in node.own["test_host"].run(REDEEM, invitation, check=False).stderr
    munge_key = at_head.run("cat /etc/munge/munge.key").stdout
    assert munge_key == node.own["test_host"].run("cat /etc/munge/munge.key").stdout
    assert munge_key not in head.user_data + node.user_data


def test_only_root_gets_the_heads_identity(operator):
    head = operator.world.named("lab-head").own["test_host"]
    head.run(SERVE_METADATA)
    eventually(lambda: head.run(ASK_METADATA).stdout == "0\n", "the stand-in on the head's own loopback")
    for user in ("ana", "gpupool"):
        assert head.run(f"cd /; setpriv --reuid {user} {ASK_METADATA}").stdout == "111\n"


def test_a_faulty_host_is_reported_and_replaced_although_capacity_comes_late(operator):
    world, ana = operator.world, operator.client_of("ana")
    job = ana.submit(
        {"nodes": 2, "gpus": 8, "command": "[ $GPUPOOL_RESTARTS != 0 ] || sleep 600; touch ~/$GPUPOOL_NODE"}
    )
    eventually(lambda: ana.show(job.id).state == "running", "the job")
    faulty, world.is_short_of_hosts = world.named("lab-001"), True
    faulty.own["test_host"].log_kernel(XID_79)
    waiting = eventually(
        lambda: (one := operator.machines()["lab-001"])["state"] == "waiting-for-capacity" and one,
        "the wait",
        60,
    )
    assert (world.reported_hosts, faulty.state) == ([faulty.host], "gone")

    head = world.named("lab-head").own["test_host"]
    head.run("systemctl kill --signal=KILL gpupool-cluster; systemctl restart gpupool-cluster")
    eventually(
        lambda: head.run(
            "/opt/gpupool/bin/python -m gpupool.cluster.keeper", '{"verb": "status", "arguments": null}'
        ).stdout.startswith('{"answer"')
    )
    assert operator.machines()["lab-001"]["since"] == waiting["since"]
    world.is_short_of_hosts = False
    assert ana.wait(job.id, timeout_s=240).state == "succeeded"
    assert head.run("ls /shared/home/ana").stdout.split() == ["ip-1", "lab-001"]
    assert [one.billing for one in world.live] == ["reserved", "controller", "reserved"]
    told = [one.message for one in operator.client.events() if one.kind == "recovered"]
    assert "after xid-79: tests passed: inventory" in told[0]


def test_scaling_by_number(operator):
    operator.cluster("scale", "--nodes", "3", "--yes")
    assert [node.state for node in operator.client.nodes()] == ["ready"] * 3
    assert "lab-002: removed" in operator.cluster("scale", "lab", "--nodes", "2", "--yes").stderr
    assert sorted(one.tags["gpupool-node"] for one in operator.world.live) == ["lab-001", "lab-head", "old"]


def test_deleting_leaves_nothing_that_bills_but_the_adopted_machine(operator):
    instances, operator.world.instances = operator.world.instances, {}
    assert "the right account's credentials" in operator.cluster("delete", "--yes", status=2).stderr
    operator.world.instances = instances
    plan = operator.cluster("delete", "--yes").stdout
    assert "lose every file in /shared" in plan
    (left,) = operator.world.live
    assert (left.address, operator.world.parts) == (operator.adopted.address, operator.their_parts)
    assert (
        left.own["test_host"].run("ls /etc/munge /etc/gpupool /opt/gpupool; pgrep slurmd", check=False).stdout
        == "/etc/munge:\n"
    )
    assert not operator.record.exists()
