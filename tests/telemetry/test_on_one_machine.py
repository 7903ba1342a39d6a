"""A real pool, the real NVML binding, and a stub for the driver."""

import os
import pty
import time

import pytest

from tests.support.live_pool import press_ctrl_c
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

WORKING = {"utilization": 90, "sm_activity": 60, "memory_used_mib": 2048, "power_w": 400}


def test_top_show_and_usage_agree_and_lose_nothing_to_a_crash(stubbed):
    pool = stubbed.up()
    pid, busy = pool.start_job("train")
    pool.stub.change(f"GPU-{busy}", **WORKING, processes={pid: 2048})
    _, idle = pool.start_job("nap")
    gpu = pool.gpu(busy, state="busy", utilization=0.9, sm_activity=0.6, power_w=400)
    assert (gpu.workload, gpu.uuid, [one.pid for one in gpu.processes]) == ("train", f"GPU-{busy}", [pid])
    assert pool.gpu(idle, state="idle").processes == []
    lines = pool.gpupool("top").stdout.splitlines()
    assert lines[0] == "4 GPUs: 1 busy, 1 held and idle, 2 free; 0.61 kW"
    assert {"busy", "train", "90%", "60%", "2.0/80G", "400W", "30C"} <= set(lines[2 + busy].split())
    assert [one["workload"] for one in pool.json("top", "--idle")["gpus"]] == ["nap"]

    pool.kill_control_plane()
    time.sleep(4)
    pool.gpupool("up", "--detach")
    pool.stop_all()

    def is_settled(name):
        return pool.client.show(name).efficiency.unmeasured_gpu_hours == 0

    eventually(lambda: is_settled("train") and is_settled("nap"), "every moment to be measured")
    train, nap = (pool.client.show(name).efficiency for name in ("train", "nap"))
    assert train.busy_gpu_hours * 3600 > 4
    assert train.peak_memory_bytes == 2**31
    assert (nap.busy_share, nap.mean_utilization) == (0, 0)
    assert nap.energy_kwh == pytest.approx(nap.gpu_hours * 0.07, rel=0.05)
    assert "0.0% busy; mean utilization 0.0%" in pool.gpupool("show", "nap").stdout
    report = pool.json("usage", "--by", "workload")
    rows = {row["workload"]: row for row in report["rows"]}
    for name, efficiency in (("train", train), ("nap", nap)):
        for key in ("busy_gpu_hours", "idle_gpu_hours", "unmeasured_gpu_hours", "energy_kwh"):
            assert rows[name][key] == pytest.approx(getattr(efficiency, key)), (name, key)
    assert pool.client.verify().passed


def test_an_idle_job_is_warned_of_and_stopped_and_an_unmeasured_one_is_not(stubbed):
    pool = stubbed.up("kind: pool\nidle: {warn_after: 2s, stop_after: 4s}")
    pool.stub.change("GPU-0", utilization=-1, sm_activity=-1)
    pool.gpu(0, utilization=None)
    assert pool.start_job("blind")[1] == 0
    pool.submit("nap", "trap 'echo saved; exit 0' TERM; sleep 600 & wait")
    assert "it is stopped at" in pool.until("nap", state="running", reason_code="idle").reason
    pool.until("nap", state="stopped", reason_code="idle")
    assert pool.log("nap") == "saved\n"
    warned, stopped = (one.time for one in pool.client.events() if one.kind in ("idle", "stopping"))
    assert (stopped - warned).total_seconds() >= 2
    blind = pool.client.show("blind")
    assert (blind.state, blind.efficiency.busy_share, blind.efficiency.idle_gpu_hours) == (
        "running",
        None,
        None,
    )


def test_a_stranger_on_a_guaranteed_gpu_is_a_breach(stubbed):
    pool = stubbed.up("kind: pool\nguarantees: {prod: {gpus: 1}}")
    pid, index = pool.start_job("own", guarantee="prod")
    pool.stub.change(f"GPU-{index}", **WORKING, processes={pid: 1024})
    assert not pool.gpu(index, state="busy").has_stranger
    assert pool.client.verify().passed
    pool.stub.change(f"GPU-{index}", processes={pid: 1024, os.getpid(): 1024})
    pool.gpu(index, has_stranger=True)
    assert "STRANGER" in pool.gpupool("top").stdout
    assert f"guarantee prod is breached by process {os.getpid()}" in pool.gpupool("status").stderr
    pool.stub.change(f"GPU-{index}", processes={pid: 1024})
    pool.gpu(index, has_stranger=False)
    assert f"process {os.getpid()}" in pool.gpupool("verify", status=1).stdout


def test_top_in_a_terminal_follows_the_gpus_until_ctrl_c(stubbed):
    pool, (screen, terminal), seen = stubbed.up(), pty.openpty(), bytearray()
    pool.env["TERM"] = "xterm"

    def shows(text):
        return eventually(lambda: seen.extend(os.read(screen, 65536)) or text in seen)

    with pool.started("top", stdout=terminal) as top:
        shows(b"4 free")
        pool.stub.change("GPU-2", utilization=73)
        shows(b"73%")
        pool.kill_control_plane()
        shows(b"Waiting for the control plane")
        assert (press_ctrl_c(top)[1], top.returncode) == ("", 0)
    os.close(screen)
    os.close(terminal)


def test_virtual_gpus_are_labelled_and_unknown(stubbed):
    stubbed.gpupool("up", "--detach", "--virtual-gpus", "1x2", "--port", 0, "--gateway-port", 0)
    stubbed.start_job("train")
    lines = stubbed.gpupool("top").stdout.splitlines()
    assert lines[0] == "2 virtual GPUs: 1 unmeasured, 1 free; they have no readings"
    assert [line.split().count("unknown") for line in lines[2:]] == [5, 5]
    assert "unknown: virtual GPUs have no readings" in stubbed.gpupool("show", "train").stdout
