"""Kernel logs and tools' output, on to a verdict."""

import json

from gpupool.agent.telemetry.exporter_page import parse_page
from gpupool.domain.health.acceptance import ExamResult, StageResult
from gpupool.domain.health.report import Sighting
from gpupool.domain.specs.health import Health
from gpupool.health import acceptance, verdict
from gpupool.health.profiles import Profiles
from gpupool.readers.health.files import examine_file
from tests.fuzz.target import saved, target, text

_FALLEN = "NVRM: Xid (PCI:0000:3b:00): 79, pid=7, name=python, GPU has fallen off the bus."
_LOGS = [
    f"[  812.000001] {_FALLEN}\n"
    "<4>[  813.1][ T12] NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed"
    " from 0x0 (None) to 0x1 (GPU Reset Required)\n",
    "4,10,812000001,-;nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up\n",
    f"[Tue Feb  3 10:00:00 2026] {_FALLEN}\n2026-02-03T10:00:00,000001+01:00 {_FALLEN}\n",
    "Feb  3 10:00:00 n1 systemd-networkd[1]: ib0: Lost carrier\nFeb  3 10:00:09 n1 systemd-networkd[1]: ib0: "
    "Gained carrier\n2026-02-03T10:00:00+0100 n1 kernel: NVRM: The NVIDIA GPU 0000:3b:00.0\n"
    "NVRM: (PCI ID: 10de:2330) installed in this system has\n"
    "NVRM: fallen off the bus and is not responding\n",
    json.dumps(
        {
            "__REALTIME_TIMESTAMP": "1770000000000000",
            "MESSAGE": _FALLEN,
            "_TRANSPORT": "kernel",
            "SYSLOG_FACILITY": "0",
            "_HOSTNAME": "n1",
        }
    ),
]
_SMI_TEXT = """\
Attached GPUs : 8
GPU 00000000:3B:00.0
    Product Name : NVIDIA H100 80GB HBM3
    GPU Recovery Action : Drain and Reset
    ECC Errors
        Volatile
            DRAM Uncorrectable : 2
    Remapped Rows
        Pending : Yes
"""
_NVLINK = "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-a)\n\t Link 0: 26.562 GB/s\n\t Link 1: <inactive>\n"
_SMI_XML = """\
<?xml version="1.0" ?>
<nvidia_smi_log><attached_gpus>1</attached_gpus><gpu id="00000000:3B:00.0">
<product_name>NVIDIA A100-SXM4-80GB</product_name>
<pci><pci_gpu_link_info><link_widths><current_link_width>8x</current_link_width></link_widths></pci_gpu_link_info></pci>
<retired_pages><double_bit_retirement><retired_count>3</retired_count></double_bit_retirement></retired_pages>
<fabric><state>Completed</state><status>Success</status></fabric>
</gpu></nvidia_smi_log>
"""
_DCGM_RESULT = {
    "entity_group": "GPU",
    "entity_id": 2,
    "status": "Fail",
    "warnings": [{"warning": "row", "error_id": 80, "error_severity": 6}],
}
_DCGM = {
    "test_categories": [{"category": "Hardware", "tests": [{"name": "memory", "results": [_DCGM_RESULT]}]}]
}
_IBSTAT = "CA 'mlx5_0'\n\tPort 1:\n\t\tState: Active\n\t\tPhysical state: LinkUp\n\t\tRate: 400\n"
_NCCL = """\
# Using devices
#  Rank 0 Group 0 Pid 1 on n0 device 0 [0x0f] NVIDIA H100 80GB HBM3
#  Rank 1 Group 0 Pid 1 on n1 device 1 [0x0f] NVIDIA H100 80GB HBM3
# size count type redop root time algbw busbw #wrong time algbw busbw #wrong
4294967296 1024 float sum -1 1000.0 100.0 470.5 0 1000.0 100.0 470.5 0
# Out of bounds values : 0 OK
"""
_PAGE = """\
# TYPE DCGM_FI_DEV_GPU_UTIL gauge
DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-a",modelName="NVIDIA H100 80GB HBM3"} 97
DCGM_FI_DEV_FB_USED{gpu="0",UUID="GPU-a"} 1024.5 1770000000000
DCGM_FI_DEV_FB_FREE{gpu="0",UUID="GPU-a"} 8e4
DCGM_FI_DEV_XID_ERRORS{gpu="1",UUID="GPU-b",GPU_I_ID="3",err_msg="a \\"b\\""} 79
"""


def _diagnose(data):
    verdict.diagnose([examine_file(saved(data), Profiles(Health()))], Health())


@target(_LOGS)
def kernel_log(data):
    _diagnose(data)


@target([_SMI_TEXT, _NVLINK, _SMI_XML])
def nvidia_smi(data):
    _diagnose(data)


@target([json.dumps({"DCGM Diagnostic": _DCGM})])
def dcgmi(data):
    _diagnose(data)


@target([_IBSTAT + _IBSTAT.replace("_0", "_1").replace("400", "200"), _NCCL])
def ibstat_and_nccl(data):
    _diagnose(data)


@target([_PAGE])
def exporter_health(data):
    _diagnose(data)


@target([_PAGE], (ValueError,))
def exporter_readings(data):
    for gpu in parse_page(text(data)).values():
        assert (gpu.memory_total_bytes or 0) >= 0


def _exam_log():
    stage = StageResult(
        acceptance.STAGES[0], "failed", "a fault", (Sighting("xid-79", "GPU 0", ("a line",)),)
    )
    return [f"output\n{acceptance.result_line(ExamResult(stages=(stage,), speeds={'gemm': {'0': 1.5}}))}\n"]


@target(_exam_log, ())
def exam_result(data):
    for stage in getattr(acceptance.read_result(data), "stages", ()):
        acceptance.is_grave(stage)
