"""The acceptance test as a job of real Slurm, on a stub driver."""

import pytest

from tests.e2e.slurm.scenery import nodes, only_24
from tests.support.exam_node import up_with_stub_gpus
from tests.support.waiting import eventually


@pytest.mark.timeout(180)
@only_24
@nodes(1, 2)
def test_a_sound_node_passes_its_inventory_and_returns(slurm_pool):
    pool, _ = up_with_stub_gpus(slurm_pool, {"health": {"boot_grace": "0s"}}, gpus=2)
    eventually(lambda: pool.client.node("n1").hardware == ["GPU-n1-0", "GPU-n1-1"], "its monitor's report")
    pool.client.test_node("n1", depth="quick")
    eventually(lambda: (node := pool.client.node("n1")).tests and node.state == "ready", "its return", 90)
    results = {stage.name: stage.result for stage in pool.client.node("n1").tests}
    assert results == {"inventory": "passed"} | dict.fromkeys(
        ("dcgm", "gemm", "memory", "all-reduce"), "not-run"
    )
