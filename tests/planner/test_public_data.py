"""The published figures, through the real command."""

import contextlib
import os
import pty
import subprocess

import psutil
import pytest

from tests.support.live_pool import BIN, LivePool, is_alive, press_ctrl_c
from tests.support.needs import shared_data
from tests.support.waiting import eventually


def itp(pattern="*.csv"):
    return sorted(map(str, shared_data("jobs/microsoft-itp").glob(pattern)))


def kill(process):
    process.kill()
    return process.communicate(timeout=30)


def test_three_pools(plan):
    made = plan(shared_data("demand/three-pools.csv"))
    keys = "separate", "separate_headroom", "shared", "shared_headroom"
    assert [made["peak"][key] for key in keys] == [340, 97, 278, 35]
    assert [made["replay"][key] for key in keys] == [344, 101, 280, 37]


def test_helios_earth(plan):
    made = plan(*sorted(shared_data("demand/helios-earth").glob("*.gz")), "--method", "peak")
    assert (made.sizes("peak"), made.only["today_gpus"]) == ((835, 764), 856)
    assert made.warns("capped by today's capacity")


def test_itp_by_peak_with_faults_and_requests(plan):
    faults = shared_data("faults/infinitehbd/fault_trace.json")
    made = plan(*itp(), faults, "--nodes", "400", "--method", "peak")
    assert made.sizes("peak") == (7292, 2859)
    assert sum(one["gpu_hours"] for one in made["hours"]) == pytest.approx(1_632_719.74, abs=0.005)
    losses = made["faults"]
    assert (losses["faults"], losses["node_mtbf_hours"] / 400) == (584, pytest.approx(14.34, abs=0.005))
    assert losses["node_availability"] == pytest.approx(0.9769, abs=0.00005)
    requests = shared_data("requests/servegen/m-small-10min.csv")
    made = plan(*itp("cluster02.csv"), requests, "--replica-throughput", "10", "--method", "peak")
    assert made["sources"][1]["alignment"] == "repeated every 14 days"
    assert made.warns("gaps in the records of m-small-10min")


@pytest.mark.slow
def test_a_plan_shows_progress_and_is_the_same_on_any_number_of_cores(tmp_path):
    shell, files = LivePool(tmp_path), itp("cluster0[1256].csv")
    screen, terminal = pty.openpty()
    command, shown = [BIN / "gpupool", "plan", *files, "--json"], b""
    with (
        (tmp_path / "plan.json").open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=terminal, env=shell.env | {"TERM": "xterm"}),
        open(screen, "rb", buffering=0) as reader,
        contextlib.suppress(OSError),
    ):
        os.close(terminal)
        while more := reader.read(4096):
            shown += more
    assert b"replaying" in shown
    assert b"%" in shown
    one_core = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
    assert (
        shell.gpupool("plan", *files, "--json", prefix=one_core).stdout
        == (tmp_path / "plan.json").read_text()
    )


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="with one core, a plan starts no process")
@pytest.mark.parametrize(("end", "status"), [(press_ctrl_c, 130), (kill, -9)])
@pytest.mark.parametrize("worked_s", [0.15, 2], ids=["as workers start", "in a replay"])
def test_no_process_outlives_a_plan(tmp_path, end, status, worked_s):
    with LivePool(tmp_path).started("plan", *itp()) as process:
        eventually(
            lambda: sum(
                sum(one.cpu_times()[:2]) > worked_s for one in psutil.Process(process.pid).children()
            ),
            "a replay",
        )
        workers = psutil.Process(process.pid).children()
        assert "Traceback" not in end(process)[1]
        assert process.returncode == status
    eventually(lambda: not any(is_alive(one.pid) for one in workers), "the replays to end")
