"""The control plane is not in the way: work goes on without it, and it catches up."""

import os
import signal
import time

import pytest

from tests.e2e.work import Caller, endpoint, hold, release, until_exists
from tests.support.live_pool import FREE_PORTS, is_alive
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_kill_9_under_jobs_and_inference(fresh):
    pool = fresh.up(gpus="1x3")
    pool.apply(endpoint("serve"))
    caller = Caller(pool, "serve")
    replica = caller.answer()["pid"]
    hold(pool, "goes-on")
    hold(pool, "ends", before="trap 'date +%s.%N > ends.at; exit 7' EXIT")
    pool.submit("queued", "echo $$ >> queued.pids")

    pool.kill_control_plane()
    assert caller.answer()["pid"] == replica
    release(pool, "ends")
    eventually(lambda: not is_alive(*pool.lines("ends.pids")), "the job to end")
    os.kill(replica, signal.SIGKILL)
    restarted = caller.answer()["pid"]
    assert restarted != replica
    assert pool.lines("queued.pids") == []
    still_down_s = time.time()

    pool.gpupool("up", "--detach")
    pool.gpupool("wait", "ends", status=7)
    ended = pool.client.show("ends")
    assert float(*pool.lines("ends.at")) - 0.01 <= ended.ended_at.timestamp() < still_down_s
    [row] = [row for row in pool.client.usage("workload").rows if row.workload == "ends"]
    assert row.gpu_hours * 3600 == pytest.approx((ended.ended_at - ended.started_at).total_seconds())
    assert caller.answer()["pid"] == restarted
    assert len(pool.until("serve", state="ready", restarts=1).runs) == 1
    release(pool, "goes-on")
    for name in ("goes-on", "queued"):
        pool.until(name, state="succeeded", restarts=0)
    assert [len(pool.lines(f"{name}.pids")) for name in ("goes-on", "ends", "queued")] == [1, 1, 1]
    assert pool.client.usage().gpu_hours["unknown"] == 0
    pool.gpupool("verify")


def test_a_second_up_is_refused(fresh):
    pid = fresh.up().client.status().pid
    for detach in ([], ["--detach"]):
        said = fresh.gpupool("up", *detach, "--virtual-gpus", "1x1", *FREE_PORTS, status=1).stderr
        assert f"a pool is already running in {fresh.home} (pid {pid})" in said
    assert (fresh.client.status().pid, fresh.client.status().gpus) == (pid, 8)
    assert fresh.gpupool("down").stderr == "The control plane has stopped. Nothing is running.\n"
    fresh.wait_for_no_process()


def test_down_says_what_goes_on_and_a_follower_waits_for_the_return(fresh):
    pool = fresh.up(gpus="1x2")
    pool.apply(endpoint("serve"))
    caller = Caller(pool, "serve")
    script = f"echo before; {until_exists('train.done')}; echo after; exit 3"
    with pool.started("run", "--", script) as run, pool.started("events", "-f") as events:
        assert events.stdout.readline()
        assert run.stdout.readline() == "before\n"
        pool.submit("queued", "true")
        done = pool.gpupool("down")
        assert (done.stdout, "Still running: 1 job and 1 endpoint" in done.stderr) == ("", True)
        assert "until the next `gpupool up`: 1 job" in done.stderr
        assert "waiting for the control plane" in run.stderr.readline()
        assert "waiting for the control plane" in events.stderr.readline()
        assert "--stop-work" in pool.gpupool("down").stderr
        assert caller.get().is_success
        release(pool, "train")
        pool.gpupool("up", "--detach")
        assert (run.stdout.read(), run.wait(60)) == ("after\n", 3)
        assert "waiting for the control plane" not in run.stderr.read()


@pytest.mark.parametrize("is_killed", [False, True], ids=["live control plane", "dead control plane"])
def test_stop_work_leaves_no_process(fresh, is_killed):
    pool = fresh.up(gpus="1x3")
    pool.apply(endpoint("serve"))
    hold(pool, "saves", before="trap 'echo saved > saves.log; exit' TERM; setsid sleep 600 &")
    hold(pool, "stubborn", before="trap '' TERM", grace="1s")
    pool.submit("queued", "echo ran > queued.log")
    pool.until("serve", state="ready")
    if is_killed:
        pool.kill_control_plane()
    pool.gpupool("down", "--stop-work")
    assert not any(is_alive(*pool.lines(f"{name}.pids")) for name in ("saves", "stubborn"))
    pool.wait_for_no_process()
    assert (pool.lines("saves.log"), pool.lines("queued.log")) == (["saved"], [])
    pool.gpupool("up", "--detach")
    assert [one.state for one in pool.client.workloads(ended=10)] == ["stopped"] * 4
