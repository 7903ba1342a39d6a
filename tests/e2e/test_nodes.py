"""An admin's commands for nodes, on a real pool of virtual ones."""

import pytest

from gpupool.agent.health.virtual_machine import write_to_log
from gpupool.home import Home
from tests.support.live_pool import LivePool
from tests.support.waiting import eventually

XID = "NVRM: Xid (PCI:0000:3b:00): {}, pid=0, text"


@pytest.mark.slow
def test_an_admin_drains_resumes_and_lets_a_held_repair_go_on(tmp_path):
    with LivePool(tmp_path) as pool:
        pool.up("kind: pool\nhealth: {max_fatal_percent: 0}\n", gpus="2x1")
        client, machine = pool.client, Home(pool.home).machines / "virtual-1"

        assert "no node is called" in pool.gpupool("node", "drain", "virtual-0", "v9", status=None).stderr
        assert client.node("virtual-0").state == "ready"
        (drained,) = pool.json("node", "drain", "virtual-0", "--reason", "[bold]cables\x1b")
        assert (drained["state"], drained["reason"].endswith(": [bold]cables?")) == ("down", True)
        assert "[bold]cables?" in pool.gpupool("nodes").stdout

        write_to_log(machine, XID.format(64), priority=11)
        write_to_log(machine, XID.format(79))
        eventually(lambda: client.node("virtual-1").health == "faulty", "the fault to be seen")
        page = pool.gpupool("node", "show", "virtual-1").stdout
        assert all(words in page for words in (XID.format(79), "the cap of 0", "for a reboot"))

        pool.gpupool("node", "proceed", "virtual-1")
        pool.gpupool("node", "resume", "virtual-0")
        eventually(lambda: {one.state for one in client.nodes()} == {"ready"}, "both nodes to return")
        assert [(one.rule, one.remedy) for one in client.node("virtual-1").remedies] == [("xid-79", "reboot")]
        pool.gpupool("verify")
