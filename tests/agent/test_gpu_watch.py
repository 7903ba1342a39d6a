"""The watch of the GPUs, through its real probe and the stub driver."""

import itertools
import os
import threading
from dataclasses import replace

import psutil
import pytest

from gpupool.agent.health.gpu_watch import PROBE_LOCK, GpuWatch
from gpupool.agent.health.watch import Pace
from gpupool.agent.telemetry import lifetime
from tests.agent.machine import Looks, Machine
from tests.support.nvml_stub import DRIVER_NOT_LOADED, GPU_IS_LOST, NOT_SUPPORTED, NvmlStub, StubGpu
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

GPUS = [StubGpu(f"GPU-{number}", bus=number + 1, minor=number) for number in range(4)]
FIRST, SECOND, THIRD, FOURTH = (f"0000:0{bus}:00" for bus in range(1, 5))
MINUTE = 60


class Pause(threading.Event):
    """What the test makes happen while the watch waits for its second look."""

    meanwhile = staticmethod(lambda: None)

    def wait(self, timeout=None):
        self.meanwhile()
        return super().wait(0.02)


@pytest.fixture(scope="module")
def stub(tmp_path_factory):
    return NvmlStub(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def watching(stub, tmp_path, monkeypatch):
    made = []

    def start(gpus=GPUS, deadline_s=25, **scenario):
        for name, text in stub.environment(gpus, **scenario).items():
            monkeypatch.setenv(name, text)
        machine, pause = Machine(tmp_path), Pause()
        watch = GpuWatch(tmp_path, tmp_path, Pace(driver_deadline_s=deadline_s), pause, machine.clock)
        made.append(watch)
        look = Looks(machine, watch, gpus=4)
        look.pause = pause
        return look

    yield start
    for watch in made:
        watch.close()
    eventually(lambda: not lifetime.is_held(tmp_path / PROBE_LOCK), "the probe to end")


def rising(stub, uuid, counter, by, start=0):
    totals = itertools.count(start + by, by)
    return lambda: stub.change(uuid, **{counter: next(totals)})


def test_counters_count_by_their_rises_and_never_by_old_totals(watching, stub):
    old = {"uncorrected_errors": 9, "corrected_errors": 10**8, "pcie_replays": 10**5, "nvlink_replays": 70}
    look = watching([replace(gpu, **old) for gpu in GPUS])
    assert look(2 * MINUTE) == []
    assert look.findings == ((), (), tuple(gpu.uuid for gpu in GPUS))

    # The driver was loaded again, and then came one burst of each kind.
    stub.change("GPU-0", **dict.fromkeys(old, 0))
    assert look() == []
    stub.change("GPU-0", corrected_errors=10**6, pcie_replays=1000, nvlink_replays=50)
    assert look(6 * MINUTE) == []

    stub.change("GPU-1", uncorrected_errors=11)
    assert (look(), look.evidence) == (
        [("memory-errors", SECOND)],
        ["2 uncorrectable errors in the last 5 minutes"],
    )
    assert look(5 * MINUTE) == []

    for counter, rule, tolerated, excessive in (
        ("corrected_errors", "memory-errors-rising", 200, 2000),
        ("pcie_replays", "pcie-replays", 10, 100),
        ("nvlink_replays", "nvlink-errors", 0, 1),
    ):
        assert look(5 * MINUTE, rising(stub, "GPU-2", counter, tolerated, old[counter])) == []
        assert look(MINUTE, rising(stub, "GPU-3", counter, excessive, old[counter])) == [(rule, FOURTH)]
        assert look(5 * MINUTE) == []


def test_flags_of_memory_and_recovery_count_at_once_and_end_with_their_cause(watching, stub):
    look = watching([replace(GPUS[0], remap_failed=1), *GPUS[1:]])
    stub.change("GPU-1", remap_pending=1)
    stub.change("GPU-2", sram_worn=1)
    stub.change("GPU-3", recovery_action=1)
    unrepairable = [("memory-unrepairable", FIRST), ("memory-unrepairable", THIRD)]
    assert look() == [("driver-wants-reset", FOURTH), ("memory-repair-pending", SECOND), *unrepairable]
    stub.change("GPU-1", remap_pending=0)
    stub.change("GPU-3", recovery_action=NOT_SUPPORTED)
    assert look(MINUTE) == unrepairable
    assert {look.machine.now_s - one.since_s for one in look.findings.conditions} == {MINUTE}


def test_throttling_and_a_fabric_that_is_not_ready_count_only_if_they_last(watching, stub):
    look = watching()
    look()
    stub.change("GPU-0", clock_events=0x80)
    stub.change("GPU-1", clock_events=0x604)
    stub.change("GPU-3", fabric_state=2)
    blips = itertools.cycle((0x8, 0))

    def blip():
        stub.change("GPU-2", clock_events=next(blips))

    assert look(5 * MINUTE, blip) == []
    assert look(40, blip) == [("fabric-not-ready", FOURTH)]
    stub.change("GPU-3", fabric_state=3)
    assert look(20, blip) == [("power-brake", FIRST)]
    assert look.evidence == ["the power brake is on, for 6 of the last 10 minutes"]
    stub.change("GPU-0", clock_events=0)
    assert look(4 * MINUTE, blip) == [("power-brake", FIRST)]
    assert look(20, blip) == look(10 * MINUTE, blip) == []


def test_links_and_lanes_take_a_second_look_and_follow_the_site(watching, stub):
    look = watching([replace(GPUS[0], nvlinks=0), *GPUS[1:]])
    look.pause.meanwhile = lambda: stub.change("GPU-0", nvlinks=18)
    assert look() == []
    stub.change("GPU-1", nvlinks=17)
    stub.change("GPU-2", pcie_lanes=8)
    assert look() == [("nvlink-down", SECOND), ("pcie-narrow", THIRD)]
    look.expected |= {"pcie_lanes": 8}
    assert (look(), look.evidence) == ([("nvlink-down", SECOND)], ["17 of 18 links are active"])


def test_gpus_that_are_lost_or_missing(watching, stub):
    look = watching()
    look()
    stub.change("GPU-1", error=GPU_IS_LOST)
    assert look() == [("gpu-lost", SECOND)]
    assert len(look.findings.hardware) == 4
    stub.environment(GPUS[:3])
    assert (look(), look.evidence) == ([("gpu-missing", "GPUs")], ["the driver has 3 of 4"])

    del look.expected["gpus"]
    for bus in range(1, 5):
        look.machine.put_on_bus(bus, has_driver=bus < 4)
    assert look() == [("gpu-missing", FOURTH)]
    look.machine.put_on_bus(4, has_driver=True)
    assert look() == []

    # A scheduler counts the slices.
    stub.change("GPU-0", mig=1)
    look.expected["gpus"] = 9
    assert look() == []


def test_a_gpu_that_cannot_be_read_is_unknown_and_no_fault(watching):
    look = watching([replace(GPUS[0], error=999), *GPUS[1:]])
    assert (look(), look.findings.blind) == ([], ("GPU 0: Unknown Error",))


def test_no_driver_is_a_fault_only_where_there_are_gpus(watching, stub):
    look = watching([], init_error=DRIVER_NOT_LOADED)
    assert (look(), len(look.findings.blind)) == ([], 1)
    look.machine.put_on_bus(1)
    assert (look(), look.findings.blind) == ([("driver-unusable", "driver")], ())
    stub.environment(GPUS)
    assert (look(), look.findings.blind) == ([], ())


def test_a_probe_that_crashes_is_no_fault_and_clears_none(watching):
    look = watching([replace(GPUS[0], remap_pending=1), *GPUS[1:]])
    before = set(psutil.Process().children())
    standing = look()
    (probe,) = set(psutil.Process().children()) - before
    probe.kill()
    assert look() == look(40) == standing == [("memory-repair-pending", FIRST)]
    assert look.findings.blind == ("the process that asks NVML crashed",)
    assert (look(), look.findings.blind) == (standing, ())


def test_no_probe_starts_beside_one_that_cannot_be_killed(watching, tmp_path):
    """Such a one is left by an earlier agent, too."""
    look, before = watching(deadline_s=1), set(psutil.Process().children())
    stuck = lifetime.hold(tmp_path / PROBE_LOCK)
    assert (look(), look.findings.blind) == ([], ("NVML did not answer within 1 s",))
    assert (look(), look.findings.blind) == ([("driver-hung", "driver")], ())
    assert set(psutil.Process().children()) <= before
    os.close(stuck)
    eventually(lambda: look() == [] and look.findings.hardware, "an answer")
