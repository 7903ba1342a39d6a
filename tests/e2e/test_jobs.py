"""Priorities, eviction, retries and limits, on real processes."""

import pytest

from tests.e2e.work import hold, release, until_exists
from tests.support.live_pool import is_alive

pytestmark = pytest.mark.slow

WHOLE_POOL = {"gpus": 4, "nodes": 2}


def test_waiting_work_goes_by_priority_then_age(pool):
    hold(pool, "blocker", priority="serving", **WHOLE_POOL)
    for name in ("low", "normal-1", "high", "normal-2"):
        script = f"[ $GPUPOOL_NODE_RANK = 1 ] || echo {name} >> order"
        pool.submit(name, script, priority=name.partition("-")[0], **WHOLE_POOL)
    release(pool, "blocker")
    pool.until("low", state="succeeded")
    assert pool.lines("order") == ["high", "normal-1", "normal-2", "low"]


def test_a_victim_saves_within_its_grace_and_resumes(pool):
    hold(pool, "bystander", gpus=4)
    save = f"{until_exists('may-save')}; echo step-5 > $GPUPOOL_CHECKPOINT_DIR/state; exit 1"
    resume = 'echo "run $GPUPOOL_RESTARTS from $(cat $GPUPOOL_CHECKPOINT_DIR/state 2>&-)"'
    hold(pool, "victim", before=f"trap '{save}' TERM; {resume}", gpus=4, priority="low", grace="5m")
    pool.submit("urgent", "true", priority="high")
    assert "urgent" in pool.until("victim", state="stopping", reason_code="evicted").reason
    pool.until("urgent", state="waiting", reason_code="evicting")

    pool.write("may-save", "")
    urgent = pool.until("urgent", state="succeeded")
    release(pool, "victim")
    victim = pool.until("victim", state="succeeded", restarts=1)
    assert [run.state for run in victim.runs] == ["evicted", "succeeded"]
    assert victim.runs[0].ended_at <= urgent.started_at
    said = [line for line in pool.log("victim").splitlines() if line.startswith("run")]
    assert said == ["run 0 from ", "run 1 from step-5"]
    assert pool.client.show("bystander").evictions == 0


def test_a_stubborn_victim_is_killed_after_its_grace_and_may_ask_not_to_return(pool):
    hold(pool, "deaf", before="trap '' TERM", priority="low", grace="1s", on_eviction="stop", **WHOLE_POOL)
    pool.gpupool("run", "--name", "newcomer", "--", "true")
    assert "newcomer" in pool.gpupool("wait", "deaf", status=137).stderr
    deaf = pool.until("deaf", state="stopped", reason_code="evicted", restarts=0)
    assert (deaf.ended_at - pool.client.show("newcomer").submitted_at).total_seconds() > 0.95
    assert not any(map(is_alive, pool.lines("deaf.pids")))


def test_retries(pool):
    script = "echo try $GPUPOOL_RESTARTS; [ $GPUPOOL_RESTARTS = 2 ] || exit 9"
    assert pool.gpupool("run", "--retries", 1, "--", script, status=9).stdout == "try 0\ntry 1\n"
    assert pool.gpupool("run", "--retries", 5, "--", script).stdout == "try 0\ntry 1\ntry 2\n"


def test_a_time_limit_fails_a_job_whatever_its_status_and_is_not_retried(pool):
    flags = ("--name", "slow", "--time-limit", "1s", "--retries", 3)
    done = pool.gpupool("run", *flags, "--", "trap 'exit 0' TERM; sleep 600 & wait", status=1)
    assert "reached its time limit of 1s" in done.stderr
    pool.until("slow", state="failed", reason_code="time_limit", restarts=0)


def test_one_failing_rank_ends_the_gang_with_its_status(pool):
    script = f"""echo $GPUPOOL_NODE of $GPUPOOL_NNODES
        if [ $GPUPOOL_NODE_RANK = 0 ]; then echo $$ > rank0.pid; exec sleep 600; fi
        {until_exists("rank0.pid")}; exit 5"""
    done = pool.gpupool("run", "--nodes", 2, "--", "sh", "-c", script, status=5)
    assert sorted(done.stdout.splitlines()) == ["[rank 0] virtual-0 of 2", "[rank 1] virtual-1 of 2"]
    assert not is_alive(*pool.lines("rank0.pid"))
    assert pool.client.status().gpus_free == 8


@pytest.mark.parametrize("name", ["exits", "is-stopped"])
def test_no_child_outlives_its_run(pool, name):
    ways = ("nohup", "setsid", "env -i setsid")
    children = "".join(f"({way} sleep 600 & echo $! >> {name}.children); " for way in ways)
    hold(pool, name, before=f"trap '' TERM; {children} trap - TERM", grace="1s")
    assert [is_alive(pid) for pid in pool.lines(f"{name}.children")] == [True] * 3
    release(pool, name) if name == "exits" else pool.gpupool("stop", name)
    pool.client.wait(name, timeout_s=60)
    assert not any(map(is_alive, pool.lines(f"{name}.children")))


def test_applying_twice_does_nothing_and_a_live_job_cannot_change(pool):
    (pool.folder / "specs").mkdir()
    text = f"kind: job\nname: once\ncommand: echo ran >> runs; {until_exists('done')}\n"
    file, changed = pool.write("specs/once.yaml", text), pool.write("specs/more.yaml", text + "gpus: 2")
    assert pool.gpupool("apply", "-f", file).stdout == "job once created\n"
    job = pool.until("once", state="running")
    assert pool.json("apply", "-f", file)["workload"]["id"] == job.id
    said = pool.gpupool("apply", "-f", changed, status=2).stderr
    assert "specs/more.yaml:4: job 'once' is live with another gpus" in said
    assert "already has a live job" in pool.gpupool("run", "--name", "once", "--", "true", status=2).stderr

    pool.write("specs/done", "")
    pool.until("once", state="succeeded", id=job.id, gpus=1)
    assert "unchanged: it has already succeeded" in pool.gpupool("apply", "-f", file).stdout
    assert pool.lines("specs/runs") == ["ran"]
    pool.gpupool("apply", "-f", file, "--again")
    assert pool.until("once", state="succeeded").id != job.id
    assert pool.lines("specs/runs") == ["ran", "ran"]
