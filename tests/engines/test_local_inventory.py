"""Virtual nodes, and real GPUs through nvidia-ml-py over a stub of the driver's library."""

import ctypes.util
import time

import psutil
import pytest

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.gpu_models import short_gpu_type
from gpupool.engines.local.inventory import GpuDevice, discover_node, virtual_nodes
from tests.support.nvml_stub import DRIVER_NOT_LOADED, GPU_IS_LOST, NOT_SUPPORTED, NvmlStub, StubGpu


@pytest.fixture(scope="module")
def stub(tmp_path_factory):
    return NvmlStub(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def discover(stub, monkeypatch):
    def discover_with(*gpus, timeout_s=30, **scenario):
        for name, value in stub.environment(gpus, **scenario).items():
            monkeypatch.setenv(name, value)
        machine = discover_node(timeout_s)
        (node,) = machine.nodes
        return node, machine.devices[node.name]

    return discover_with


def test_a_layout_gives_labelled_virtual_nodes():
    nodes = virtual_nodes("2x2:H100, 1x1", default_gpu_type="a100").nodes
    assert [(node.name, node.gpu_type, node.gpu_ids, node.millicpus, node.memory_mib) for node in nodes] == [
        ("virtual-0", "h100", ("virtual-0/0", "virtual-0/1"), 16_000, 131_072),
        ("virtual-1", "h100", ("virtual-1/0", "virtual-1/1"), 16_000, 131_072),
        ("virtual-2", "a100", ("virtual-2/0",), 8_000, 65_536),
    ]
    assert all(node.virtual for node in nodes)


@pytest.mark.parametrize(
    ("layout", "words"),
    [
        *[(layout, "such as 2x4") for layout in ("", "8", "2x", "-1x4", "2x4:", "2x4,", "2x4:a/b", "٢x4")],
        ("0x4", "1 to 4096"),
        ("4096x1,1x1", "not 4097"),
        ("1x0", "1 to 64"),
        ("1x65", "1 to 64"),
    ],
)
def test_a_bad_layout_is_refused_with_the_fix(layout, words):
    with pytest.raises(InvalidInput, match=words):
        virtual_nodes(layout)


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA A100-SXM4-80GB", "a100"),
        ("NVIDIA GeForce RTX 4090", "rtx4090"),
        ("NVIDIA GeForce RTX 3090 Ti", "rtx3090ti"),
        ("Tesla T4", "t4"),
        ("Tesla V100-SXM2-32GB", "v100"),
        ("NVIDIA L40S", "l40s"),
        ("NVIDIA RTX A6000", "rtxa6000"),
        ("NVIDIA RTX 6000 Ada Generation", "rtx6000ada"),
        ("NVIDIA TITAN V", "titanv"),
    ],
)
def test_short_gpu_types(name, short):
    assert short_gpu_type(name) == short


@pytest.mark.slow
class TestDiscovery:
    def test_gpus_come_in_pci_order_with_their_own_minors(self, discover):
        node, devices = discover(StubGpu("GPU-b", bus=9, minor=0), StubGpu("GPU-a", bus=3, minor=5))
        assert (node.gpu_type, node.gpu_ids, node.reason, node.virtual) == (
            "h100",
            ("GPU-a", "GPU-b"),
            "",
            False,
        )
        assert devices == (GpuDevice("0", 5, "GPU-a"), GpuDevice("1", 0, "GPU-b"))

    def test_a_display_card_is_left_out_but_still_counts_for_cuda(self, discover):
        display = StubGpu("GPU-d", bus=1, minor=0, name="NVIDIA T400", memory_gib=4, mig=NOT_SUPPORTED)
        node, devices = discover(display, StubGpu("GPU-a", bus=2, minor=1))
        assert (node.gpu_ids, devices) == (("GPU-a",), (GpuDevice("1", 1, "GPU-a"),))
        assert "GPU 0 is left out: it is t400" in node.reason

    def test_lost_and_partitioned_gpus_are_left_out_and_the_rest_go_by_uuid(self, discover):
        lost, partitioned = StubGpu("GPU-l", 1, 0, error=GPU_IS_LOST), StubGpu("GPU-m", 2, 1, mig=1)
        node, devices = discover(lost, partitioned, StubGpu("GPU-a", 3, NOT_SUPPORTED))
        assert devices == (GpuDevice("GPU-a", None, "GPU-a"),)
        assert node.reason == "GPU 0 is left out: GPU is lost; GPU 1 is left out: MIG is enabled"

    @pytest.mark.parametrize(
        ("scenario", "words"), [({}, "reports none"), ({"init_error": DRIVER_NOT_LOADED}, "not loaded")]
    )
    def test_no_gpu_names_the_cause_and_virtual_gpus(self, discover, scenario, words):
        with pytest.raises(Unavailable, match=f"{words}.*--virtual-gpus 2x4"):
            discover(**scenario)

    @pytest.mark.skipif(ctypes.util.find_library("nvidia-ml") is not None, reason="this machine has NVML")
    def test_no_library(self):
        with pytest.raises(Unavailable, match=r"not installed.*--virtual-gpus 2x4"):
            discover_node()

    def test_a_hung_driver_is_not_waited_for(self, discover):
        children, began = set(psutil.Process().children()), time.monotonic()
        with pytest.raises(Unavailable, match="did not answer"):
            discover(hangs=True, timeout_s=1)
        assert time.monotonic() - began < 5
        assert set(psutil.Process().children()) <= children
