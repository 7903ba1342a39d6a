"""From a pool's policy and secrets to a provider."""

import subprocess
import sys
import uuid

import pytest

from gpupool.control.access import secrets
from gpupool.control.repair.providing import provider_of
from gpupool.domain.errors import Conflict, InvalidInput
from gpupool.domain.secret import CONTROL_PLANE
from gpupool.domain.specs.parsing import parse_spec
from gpupool.providers.protocol import Request
from tests.simulation.world import World, make_nodes

SSH = {"key_secret": "KEY"}
REDFISH = {"url": "{node}-bmc.invalid", "user": "admin", "password_secret": "BMC"}


def policy(**onprem):
    return {"kind": "pool", "provider": {"onprem": onprem}}


def provider(world, machines=None):
    with world.pool.reading():
        return provider_of(world.pool, machines)


def test_a_pattern_holds_for_every_node_but_its_exceptions():
    exceptions = {"n1": {"ssh": {"port": 2222}, "redfish": {"url": "https://other.invalid/redfish/v1/"}}}
    written = parse_spec(policy(ssh=SSH, redfish={**REDFISH, "system": "S0"}, nodes=exceptions))
    onprem = parse_spec(written.document()).provider.onprem
    assert [(one.host, one.port) for one in map(onprem.ssh_of, ("n0", "n1"))] == [("n0", 22), ("n1", 2222)]
    assert [(one.url, one.system) for one in map(onprem.redfish_of, ("n0", "n1"))] == [
        ("https://n0-bmc.invalid", "S0"),
        ("https://other.invalid", "S0"),
    ]


@pytest.mark.parametrize(
    ("onprem", "node", "remedies"),
    [
        ({"ssh": SSH}, "n0", ["reset", "reboot"]),
        ({"redfish": REDFISH}, "n0", ["reboot"]),
        ({"redfish": {**REDFISH, "url": None}}, "n0", []),
        ({"ssh": SSH, "redfish": REDFISH, "nodes": {"n0": {"without": "ssh"}}}, "n0", ["reboot"]),
        ({"redfish": REDFISH, "nodes": {"n0": {"without": "redfish"}}}, "n0", []),
        ({"ssh": SSH, "replace": {"host": "ops", "command": "ticket"}}, "n0", ["reset", "reboot", "replace"]),
        ({"redfish": REDFISH}, "not/a#host", []),
    ],
)
def test_only_what_the_site_has_set_up_is_offered(onprem, node, remedies):
    world = World(make_nodes(1, 4))
    assert provider(world) is None
    world.apply(policy(**onprem))
    assert [one for one in ("reset", "reboot", "replace") if provider(world).offers(one, node)] == remedies


@pytest.mark.parametrize(
    ("onprem", "words"),
    [
        ({}, "give `ssh`, `redfish` or both"),
        ({"ssh": {}}, "`key_secret` is missing"),
        ({"ssh": {**SSH, "host": "gpu1"}}, "every node would be the same machine"),
        ({"ssh": {**SSH, "host": "root@{node}"}}, "`user` and `port` have keys of their own"),
        ({"ssh": {**SSH, "host": "{name}"}}, "can stand in braces is {node}"),
        ({"ssh": {**SSH, "known_hosts": "~/known"}}, "not an absolute path"),
        ({"ssh": SSH, "timeout": 0}, "must be above 0"),
        ({"ssh": SSH, "nodes": {"n0": {"ssh": {"hots": "x"}}}}, "Did you mean 'host'"),
        ({"ssh": SSH, "nodes": {"n0": {"redfish": {"url": "x"}}}}, "n0 changes `redfish`, but"),
        ({"redfish": {**REDFISH, "password": "hunter2"}}, "Did you mean 'password_secret'"),
        ({"redfish": {**REDFISH, "url": "https://admin:hunter2@{node}"}}, "leave the user and password out"),
        ({"redfish": {**REDFISH, "url": "https://{node}:hunter2"}}, "expected a BMC's address"),
        ({"redfish": {**REDFISH, "url": "http://{node}"}}, "shows the password to the network"),
        ({"redfish": {**REDFISH, "url": "bmc", "system": "1"}}, "every node would be the same machine"),
        ({"redfish": REDFISH, "reset_command": "x"}, "`reset_command` runs over SSH"),
        (
            {"redfish": REDFISH, "nodes": {name: {"redfish": {"url": "bmc"}} for name in ("n0", "n1")}},
            "n0 and n1 have the same `redfish` address",
        ),
    ],
)
def test_a_mistake_in_the_section_is_named(onprem, words):
    with pytest.raises(InvalidInput) as refusal:
        parse_spec(policy(**onprem))
    assert words in refusal.value.message
    assert "hunter2" not in refusal.value.message


def test_the_control_planes_secrets_and_the_projects_are_kept_apart():
    world = World(make_nodes(1, 4))
    with world.pool.changing():
        secrets.set_secret(world.pool, "owner", "default", "KEY", "a project's")
        secrets.set_secret(world.pool, "owner", CONTROL_PLANE, "BMC", "the pool's")
    (warning,) = world.apply(policy(ssh=SSH, redfish=REDFISH)).warnings
    assert secrets.warnings(world.pool) == [warning]
    assert warning.startswith("`provider` needs secret KEY, which is not set")
    with pytest.raises(InvalidInput, match="`gpupool secret set KEY --control-plane` stores it"):
        provider(world).apply(Request("reset", "n0", "key", ""))
    with pytest.raises(InvalidInput, match="project 'default' has no secret BMC"):
        world.job("curious", secrets=["BMC"])
    with pytest.raises(Conflict, match="in use by provider"), world.pool.changing():
        secrets.delete_secret(world.pool, "owner", CONTROL_PLANE, "BMC")


def test_an_exception_for_a_node_that_does_not_exist_is_a_warning():
    applied = World(make_nodes(1, 4)).apply(policy(ssh=SSH, nodes={"n00": {"without": "ssh"}}))
    assert "`provider` names nodes that this pool does not have: n00. Did you mean 'n0'?" in applied.warnings


def test_a_virtual_machine_boots_with_an_empty_log_and_a_new_id(tmp_path):
    virtual = provider(World(make_nodes(1, 4)), tmp_path)
    log, boot_id = tmp_path / "n0/dev/kmsg", tmp_path / "n0/proc/sys/kernel/random/boot_id"
    seen = []
    for remedy in ("reboot", "reset", "replace"):
        assert virtual.offers(remedy, "n0")
        assert "virtual" in virtual.apply(Request(remedy, "n0", "key", ""))
        seen.append((log.read_text(), uuid.UUID(boot_id.read_text().strip())))
        log.write_text("Xid 79")
    assert [text for text, _ in seen] == ["", "Xid 79", ""]
    assert seen[0][1] == seen[1][1] != seen[2][1]


@pytest.mark.slow
def test_neither_library_is_loaded_until_it_is_used():
    check = "import sys, gpupool.control.repair.providing\n"
    check += "print({'asyncssh', 'sushy', 'requests'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
