"""The scale benchmark reaches into the control plane, so a change there can break it unseen."""

import pytest

from benchmarks.scale import intake
from benchmarks.scale.record import write_record
from benchmarks.scale.served_pool import served_pool
from benchmarks.scale.site import Size
from gpupool.home import Home


@pytest.mark.slow
def test_a_small_pool_is_served_and_hears_all_of_its_agents(tmp_path):
    size, home = Size(nodes=32, waiting=10), Home(tmp_path)
    home.control.mkdir()
    secrets = write_record(home.database, size)
    with served_pool(home, size) as served, intake.with_agents(served, secrets) as fleet:
        assert served.client.status().gpus == size.gpus
        assert not any(stream.failures for stream in fleet.values())
