"""A real agent, through the real binding and a stub of the driver's library, to the real port."""

import ctypes.util
import os
import signal
import time
from itertools import pairwise

import pytest

from gpupool.agent.telemetry import buffer
from tests.support.live_pool import is_alive
from tests.support.nvml_stub import NvmlStub, StubGpu
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def stub(tmp_path):
    return NvmlStub(tmp_path)


def on_disk(site):
    return buffer.read(site.root / "n1" / "readings" / "buffer" / buffer.FRESH)


def test_readings_follow_the_gpus_without_gaps_and_a_killed_helper_is_replaced(site, stub):
    (site.folder / "gres.conf").write_text("Name=gpu File=/dev/nvidia[0-1]\n")
    env = stub.environment([StubGpu("GPU-a", 1, 1), StubGpu("GPU-b", 2, 0)])
    site.start_agent(env=env | {"SLURM_CONF": str(site.folder / "slurm.conf")})
    first = site.sink.wait_for()
    assert [(gpu.uuid, gpu.index, gpu.utilization) for gpu in first.gpus] == [
        ("GPU-a", 1, 0),
        ("GPU-b", 0, 0),
    ]
    stub.change("GPU-b", utilization=80)
    site.sink.wait_for(lambda reading: reading.gpus[1].utilization == 0.8)
    assert all(before.end_ms == after.start_ms for before, after in pairwise(site.sink.readings))
    assert {(node, has_more) for node, _, has_more in site.sink.deliveries} == {("n1", False)}

    monitor, probe = site.helpers()
    assert "secret1" not in str([(one.cmdline(), one.environ()) for one in (monitor, probe)])
    probe.kill()
    assert "crashed" in site.sink.wait_for(lambda reading: reading.problem).problem
    site.sink.wait_for()
    monitor.kill()
    eventually(lambda: len(site.helpers()) == 2 and not is_alive(monitor.pid), "another monitor", 15)
    site.sink.wait_for()
    assert "Traceback" not in site.said()


def test_a_hung_driver_is_a_problem_and_holds_up_no_log(site, stub):
    site.start_agent(env=stub.environment([StubGpu("GPU-a", 1, 0, power_w=100)]))
    site.sink.wait_for()
    helpers = site.helpers()
    stub.hang()
    hung = site.sink.wait_for(lambda reading: not reading.gpus)
    assert "the NVIDIA driver has not answered" in hung.problem
    os.kill(helpers[0].pid, signal.SIGSTOP)
    site.task("r").print(b"goes on")
    site.wait_for_log("r", b"goes on")
    os.kill(helpers[0].pid, signal.SIGCONT)

    stub.hang(False)
    after = site.sink.wait_for()
    assert after.gpus[0].energy_mj == pytest.approx(100 * (after.end_ms - after.start_ms), rel=0.3)
    assert all(before.end_ms <= after.start_ms for before, after in pairwise(site.sink.readings))
    assert site.helpers() == helpers


def test_readings_outlast_an_outage_a_restart_of_the_agent_and_a_torn_write(site, stub):
    env = stub.environment([StubGpu("GPU-a", 1, 0, utilization=50)])
    site.stop_plane()
    site.start_agent(env=env)
    eventually(lambda: len(on_disk(site)) >= 2, "samples on disk")
    site.kill_agent()
    folder = site.root / "n1" / "readings" / "buffer"
    kept = [reading for path in sorted(folder.iterdir()) for reading in buffer.read(path)]
    with (folder / buffer.FRESH).open("ab") as file:
        file.write(b"\x78\x01half")

    restarted_ms = time.time() * 1000
    site.start_agent(env=env)
    site.sink.is_full = True
    site.start_plane()
    eventually(lambda: "the disk is full" in site.said(), "a refusal")
    site.sink.is_full = False
    site.sink.wait_for(lambda reading: reading.start_ms > restarted_ms)
    old = [reading for reading in site.sink.readings if reading.end_ms < restarted_ms]
    assert (old[0].start_ms, old[-1].end_ms) == (kept[0].start_ms, kept[-1].end_ms)
    assert sum(one.gpus[0].energy_mj for one in old) == sum(one.gpus[0].energy_mj for one in kept)
    assert len(old) < len(kept)
    assert (site.sink.deliveries[0][2], site.sink.deliveries[-1][2]) == (True, False)


def test_a_node_without_a_driver_says_so_once_and_keeps_no_process(site):
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has NVIDIA's library")
    site.start_agent()
    eventually(lambda: site.sink.readings and not site.helpers(), "the monitor to leave")
    site.task("r").print(b"x")
    site.wait_for_log("r", b"x")
    [reading] = site.sink.readings
    assert (reading.gpus, "is not installed" in reading.problem) == ((), True)
    assert (site.said().count("is not installed"), site.helpers()) == (1, [])
