"""The probe and its deadline, through the real binding and a stub of the driver's library."""

import os
import time
from contextlib import closing

import psutil
import pytest

from gpupool.agent.telemetry import lifetime, pace, probe_link, sampler
from gpupool.agent.telemetry.plan import MonitorFolder, Plan, SlurmNode
from gpupool.domain.wire.readings import MAX_PROCESSES, GpuProcess, GpuReading
from tests.agent.rig import ME
from tests.support.live_pool import is_alive
from tests.support.nvml_stub import (
    DRIVER_NOT_LOADED,
    GPU_IS_LOST,
    NOT_SUPPORTED,
    RESERVED_MIB,
    NvmlStub,
    StubGpu,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

MIB = 1 << 20
NO_SUCH_PID = 2**22 + 1
BUSY = {"utilization": 90, "sm_activity": 45, "memory_used_mib": 1000, "power_w": 400, "temperature_c": 60}
TICK_S = 0.15


@pytest.fixture(scope="module")
def stub(tmp_path_factory):
    return NvmlStub(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def sample(tmp_path, monkeypatch):
    """Starts a sampler that runs fast. What it returns gives the next reading that is wanted."""
    monkeypatch.setattr(sampler, "_TICK_S", TICK_S)
    monkeypatch.setattr(pace.Pace, "interval_s", TICK_S)
    monkeypatch.setattr(probe_link, "_FIRST_PAUSE_S", 0.1)
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    with closing(sampler.Sampler(Plan("1", str(tmp_path), SlurmNode("n1", str(tmp_path)), None))) as own:

        def next_reading(is_wanted=lambda reading: reading.gpus):
            return eventually(lambda: (one := own.step()) and is_wanted(one) and one, "a reading", 20)

        def start(environment):
            for name, value in environment.items():
                monkeypatch.setenv(name, value)
            return next_reading

        yield start


def probes(folder):
    return [
        one for one in psutil.Process().children() if is_alive(one.pid) and str(folder) in str(one.cmdline())
    ]


def test_every_figure_and_each_failure_by_itself(stub, sample):
    unsupported = dict.fromkeys([*BUSY, "energy_mj", "processes"], NOT_SUPPORTED)
    gpus = [
        StubGpu("GPU-busy", 1, 0, **BUSY, processes={os.getpid(): 900, NO_SUCH_PID: NOT_SUPPORTED}),
        StubGpu("GPU-lost-at-the-start", 2, 1, error=GPU_IS_LOST),
        StubGpu("GPU-mute", 3, 2, **unsupported),
        StubGpu("GPU-crowded", 4, 3, processes={NO_SUCH_PID + n: n for n in range(100)}, utilization=255),
        StubGpu("GPU-sliced", 5, 4, **BUSY, mig=1),
    ]
    next_reading = sample(stub.environment(gpus))
    busy, mute, crowded, sliced = next_reading().gpus
    assert (busy.uuid, busy.index, busy.name) == ("GPU-busy", 0, "NVIDIA H100 80GB HBM3")
    assert (busy.utilization, busy.sm_activity, busy.power_w, busy.temperature_c) == (0.9, 0.45, 400, 60)
    assert (busy.memory_used_bytes, busy.memory_total_bytes) == (1000 * MIB, 80 << 30)
    own, gone = busy.processes
    assert (own.pid, own.unix_user, own.memory_bytes) == (os.getpid(), ME, 900 * MIB)
    assert gone == GpuProcess(pid=NO_SUCH_PID)
    assert mute == GpuReading(uuid="GPU-mute", index=2, name=busy.name)
    assert (crowded.utilization, crowded.sm_activity, crowded.power_w) == (None, 0, 70)
    assert [one.memory_bytes // MIB for one in crowded.processes] == list(range(99, 99 - MAX_PROCESSES, -1))
    assert (sliced.index, sliced.utilization, sliced.sm_activity, sliced.processes) == (None,) * 4
    assert (sliced.memory_used_bytes, sliced.power_w) == (None, 400)

    stub.change("GPU-busy", error=GPU_IS_LOST)
    stub.change("GPU-mute", error=999)
    lost, broken, crowded, _ = next_reading().gpus
    assert lost == GpuReading(uuid="GPU-busy", index=0, name=busy.name, problem=lost.problem)
    assert ("is lost" in lost.problem, "cannot be read" in broken.problem) == (True, True)
    assert (crowded.index, crowded.problem, crowded.power_w) == (3, None, 70)
    stub.change("GPU-busy", error=0)
    back = next_reading().gpus[0]
    assert (back.problem, back.utilization, back.sm_activity) == (None, 0.9, None)


def test_energy_is_the_counters_difference_and_survives_its_restart(stub, sample):
    next_reading = sample(stub.environment([StubGpu("GPU-a", 1, 0, power_w=NOT_SUPPORTED, energy_mj=5000)]))
    assert next_reading().gpus[0].energy_mj == 0
    stub.change("GPU-a", energy_mj=17_345)
    assert next_reading().gpus[0].energy_mj == 12_345
    stub.change("GPU-a", energy_mj=10)
    assert next_reading().gpus[0].energy_mj is None
    stub.change("GPU-a", energy_mj=NOT_SUPPORTED, power_w=200)
    readings = [next_reading() for _ in range(5)]
    taken_mj = sum(reading.gpus[0].energy_mj for reading in readings)
    assert taken_mj == pytest.approx(200 * (readings[-1].end_ms - readings[0].start_ms), rel=0.3)


def test_an_old_driver_answers_to_the_old_names(tmp_path, sample):
    gpus = [StubGpu("GPU-a", 1, 0, **BUSY, processes={NO_SUCH_PID: 5})]
    [gpu] = sample(NvmlStub(tmp_path, old_driver=True).environment(gpus))().gpus
    assert (gpu.problem, gpu.utilization, gpu.sm_activity, gpu.temperature_c) == (None, 0.9, None, 60)
    assert (gpu.memory_used_bytes, gpu.processes[0].memory_bytes) == ((1000 + RESERVED_MIB) * MIB, 5 * MIB)
    assert gpu.energy_mj > 0


def test_a_driver_that_is_not_loaded_is_a_problem(stub, sample):
    reading = sample(stub.environment(init_error=DRIVER_NOT_LOADED))(lambda reading: True)
    assert (reading.gpus, reading.problem) == ((), "the NVIDIA driver is not loaded")


def test_a_hung_probe_is_killed_and_none_follows_while_one_is_stuck(stub, sample, tmp_path, monkeypatch):
    next_reading = sample(stub.environment([StubGpu("GPU-a", 1, 0)]))
    next_reading()
    [first] = probes(tmp_path)
    lock = MonitorFolder(tmp_path).probe_lock
    assert lifetime.is_held(lock)
    with monkeypatch.context() as patch:
        patch.setattr(sampler, "LATE_S", 0.2)
        patch.setattr(sampler, "DEADLINE_S", 0.6)
        stub.hang()
        next_reading(lambda reading: "did not answer within" in reading.problem)
    # No test can make a process that outlives SIGKILL, but all that is seen of one is its lock.
    stuck = lifetime.hold(lock)
    eventually(lambda: not is_alive(first.pid), "the probe's end")
    stub.hang(False)
    for _ in range(3):
        assert next_reading(lambda reading: "stuck" in reading.problem).gpus == ()
    assert probes(tmp_path) == []
    os.close(stuck)
    assert next_reading().problem is None


def test_a_clock_that_is_set_stretches_no_reading(stub, sample, monkeypatch):
    next_reading = sample(stub.environment([StubGpu("GPU-a", 1, 0)]))
    before = next_reading()
    monkeypatch.setattr(sampler, "_now_ms", lambda: time.time_ns() // 1_000_000 + 3_600_000)
    assert next_reading().start_ms == pytest.approx(before.end_ms + 3_600_000, abs=1000)


@pytest.mark.parametrize(
    ("costs_s", "interval_s"),
    [
        ([0.002] * 5, 1),
        ([0.002, 0.002, 3, 0.002], 1),
        ([0.04] * 5, 5),
        ([9] * 5, 30),
        ([0.04] * 5 + [0] * 3, 1),
    ],
)
def test_dear_samples_are_taken_less_often(costs_s, interval_s):
    own, used_s = pace.Pace(), 0.5
    for cost_s in [0, *costs_s]:
        own.note(used_s := used_s + cost_s)
    assert own.interval_s == pytest.approx(interval_s)
