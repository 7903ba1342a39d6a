"""The agent's readings against nvidia-smi's. It needs a real GPU, so it is skipped in CI too."""

import ctypes.util
import importlib.util
import shutil
import statistics
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.slow

MIB = 1 << 20
FIELDS = ("utilization.gpu", "memory.used", "memory.total", "power.draw", "temperature.gpu")
SETTLE_S, COMPARED_S = 10, 10
LOAD = """
import torch
if torch.cuda.is_available():
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.float16)
    print(torch.cuda.get_device_properties(0).uuid, flush=True)
    while True:
        (matrix @ matrix).sum().item()
"""


def smi(query):
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    lines = subprocess.run(
        command, capture_output=True, text=True, timeout=30, check=True
    ).stdout.splitlines()
    return [[cell.strip() for cell in line.split(",")] for line in lines]


@pytest.fixture
def loaded_uuid():
    """That of the GPU under load, or None if there is no PyTorch with CUDA."""
    if not (ctypes.util.find_library("nvidia-ml") and shutil.which("nvidia-smi")):
        pytest.skip("NOT RUN: needs an NVIDIA driver and a GPU")
    if subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=30).returncode:
        pytest.skip("NOT RUN: the NVIDIA driver finds no GPU")
    script = LOAD if importlib.util.find_spec("torch") else ""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as load:
        try:
            uuid = load.stdout.readline().strip()
            yield f"GPU-{uuid.removeprefix('GPU-')}" if uuid else None
        finally:
            load.kill()


def test_the_readings_agree_with_nvidia_smi(loaded_uuid, site):
    site.start_agent()
    time.sleep(SETTLE_S)
    began_ms, theirs = site.sink.wait_for(timeout_s=60).end_ms, {}
    for _ in range(COMPARED_S):
        for uuid, *cells in smi(f"--query-gpu=uuid,{','.join(FIELDS)}"):
            theirs.setdefault(uuid, []).append(cells)
        time.sleep(1)
    last = site.sink.wait_for(timeout_s=60)
    readings = [reading for reading in site.sink.readings if began_ms < reading.end_ms <= last.end_ms]
    assert {gpu.uuid for gpu in last.gpus} == set(theirs)
    for position, gpu in enumerate(last.gpus):
        compare([reading.gpus[position] for reading in readings], theirs[gpu.uuid], last.end_ms - began_ms)
    listed = {(uuid, int(pid)) for uuid, pid in smi("--query-compute-apps=gpu_uuid,pid") if pid.isdecimal()}
    assert {(gpu.uuid, one.pid) for gpu in last.gpus for one in gpu.processes or ()} == listed
    print("under load" if loaded_uuid else "NOT under load: no PyTorch with CUDA", last, sep="\n")
    if loaded_uuid:
        [loaded] = (gpu for gpu in last.gpus if gpu.uuid == loaded_uuid)
        assert loaded.utilization > 0.8
        assert loaded.sm_activity is None or loaded.sm_activity > 0.5


def compare(ours, theirs, elapsed_ms):
    figures = (
        ("utilization", 100, {"abs": 10}),
        ("memory_used_bytes", 1 / MIB, {"abs": 64}),
        ("memory_total_bytes", 1 / MIB, {"abs": 2}),
        ("power_w", 1, {"rel": 0.1, "abs": 5}),
        ("temperature_c", 1, {"abs": 3}),
    )
    for (name, scale, slack), cells in zip(figures, zip(*theirs, strict=True), strict=True):
        values = [getattr(gpu, name) for gpu in ours]
        if "[" in cells[-1] or "N/A" in cells[-1]:
            assert values[-1] is None, name
            continue
        wanted = pytest.approx(statistics.mean(map(float, cells)), **slack)
        assert scale * statistics.mean(values) == wanted, name
        if name == "power_w":
            assert sum(gpu.energy_mj for gpu in ours) / elapsed_ms == wanted, "energy"
