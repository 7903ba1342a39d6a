"""A real pool of virtual nodes, of which one has an Xid and the other is drained."""

import pytest

from gpupool import InvalidInput
from tests.support.live_pool import LivePool
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

POLICY = """kind: pool
commitments:
  lease: {gpus: 8, start: 2020-01-01, end: 2099-01-01, price_per_gpu_hour: 9000, currency: EUR}
"""
XID = "3,900,1000000,-;NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n"


def test_the_client_the_command_an_export_and_usage_agree(tmp_path):
    with LivePool(tmp_path) as pool:
        client = pool.up(POLICY).client
        assert (client.reliability().faults, client.reliability().mtbf_hours) == (0, None)
        pool.apply({"kind": "job", "name": "train", "gpus": 4, "command": "sleep 100"})
        pool.until("train", state="running")
        with (pool.home / "machines/virtual-0/dev/kmsg").open("a") as log:
            log.write(XID)
        eventually(lambda: client.reliability().repairs, "the node to return")
        pool.until("train", state="running", restarts=1)
        for node in client.nodes():
            client.drain_node(node.name)
        assert client.show("train").state == "running"
        assert client.verify().passed

        end = client.reliability().end
        report = client.reliability(end=end, job_gpus=[64], checkpoint_time="1s")
        fault, planned = report.causes
        assert (report.faults, fault.cause, planned.cause, planned.outages) == (1, "xid-79", "maintenance", 2)
        assert {"reboot", "test"} <= {one.stage for one in report.stages}
        assert sum(one.mean_hours for one in report.stages) == pytest.approx(report.mttr_hours)
        assert report.jobs[0].lost_to_faults_gpu_hours == fault.redone_gpu_hours > 0
        assert (report.checkpoints[0].nodes, report.checkpoint_seconds) == (16, 1)
        down = client.usage(end=end).gpu_hours["down"]
        assert fault.down_gpu_hours + planned.down_gpu_hours == pytest.approx(down)
        assert float(fault.down_cost["EUR"]) == pytest.approx(9000 * fault.down_gpu_hours, abs=0.011)
        with pytest.raises(InvalidInput, match="the time of a checkpoint"):
            client.reliability(checkpoint_time="soon")

        (tmp_path / "export.gz").write_bytes(client.export())
        asked = "reliability", "--to", end.isoformat()
        assert pool.json(*asked, "export.gz") == pool.json(*asked)
