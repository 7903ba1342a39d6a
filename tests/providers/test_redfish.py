"""Reboots through the real Redfish emulator."""

import pytest

from gpupool.domain.errors import Forbidden, InvalidInput
from gpupool.domain.specs.provider import ProviderSpec
from gpupool.providers.onprem.driver import OnPremProvider
from gpupool.providers.protocol import Request
from tests.support.redfish import Bmc, redfish_emulator
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bmc(tmp_path_factory):
    nodes = ["first", "on", "off", "twice", "by-id", "unverified"]
    with redfish_emulator(
        tmp_path_factory.mktemp("bmc"), nodes, off=["off"], tls=True, power_change_s=2
    ) as one:
        yield one
        assert one.resets("first") == []


def reboot(bmc, node, password=Bmc.PASSWORD, **changes):
    spec = ProviderSpec.model_validate(bmc.provider(**changes)).onprem
    return OnPremProvider(spec, lambda _: password).apply(Request("reboot", node, "key", "Xid 79"))


def test_the_nodes_own_system_is_restarted(bmc):
    assert reboot(bmc, "on") == f"restarted the machine (ForceRestart) through the BMC at {bmc.url}"
    assert bmc.resets("on") == ["ForceRestart"]
    eventually(lambda: bmc.is_on("on"))


def test_a_machine_that_is_off_is_turned_on(bmc):
    assert "turned the machine on" in reboot(bmc, "off")
    assert (bmc.resets("off"), bmc.is_on("off")) == (["On"], True)


def test_a_repeat_leaves_the_machine_on(bmc):
    reboot(bmc, "twice")
    reboot(bmc, "twice")
    assert len(bmc.resets("twice")) == 2
    eventually(lambda: bmc.is_on("twice"))


def test_a_system_can_be_named_by_its_id(bmc):
    reboot(bmc, bmc.system_id("by-id"))
    assert bmc.resets("by-id") == ["ForceRestart"]


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_a_certificate_is_verified_unless_the_site_opts_out(bmc):
    with pytest.raises(Forbidden, match=r"is not trusted: self.signed certificate\. Give `ca_file`"):
        reboot(bmc, "unverified", ca_file=None)
    assert bmc.resets("unverified") == []
    reboot(bmc, "unverified", ca_file=None, verify_tls=False)
    assert bmc.resets("unverified") == ["ForceRestart"]


@pytest.mark.parametrize(
    ("node", "changes", "error", "words"),
    [
        ("stranger", {}, InvalidInput, "has no system called stranger. Name the machine's under `system`"),
        ("first", {"password": "wrong one"}, Forbidden, "refused user operator. Check secret BMC_PASSWORD"),
        ("first", {"ca_file": "/no/such/file"}, InvalidInput, "cannot read the `ca_file` /no/such/file: No"),
        ("first", {"ca_file": __file__}, InvalidInput, "holds no certificate"),
    ],
)
def test_a_refusal_names_its_cure(bmc, node, changes, error, words):
    with pytest.raises(error, match=words):
        reboot(bmc, node, **changes)
