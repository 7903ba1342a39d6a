"""An endpoint on a full cluster: updates under streaming load, and the replicas of low-priority keys."""

from concurrent.futures import ThreadPoolExecutor

from tests.e2e.slurm.scenery import TEAMS, field, guarantee, nodes, only_24, serve, until_held, until_state
from tests.e2e.streaming import Load, chat_endpoint, stream
from tests.support.waiting import eventually


@only_24
@nodes(1, 2)
def test_updates_on_a_full_cluster_fail_no_request_and_let_no_waiting_job_in(slurm_pool):
    pool = slurm_pool.up({"teams": TEAMS, "guarantees": guarantee(1)})
    until_held(pool)
    first = chat_endpoint(guarantee="prod", replicas=2, env={"VERSION": "1"})
    serve(pool, **first)
    pool.until("chat", 60, state="ready")
    options = ["--parsable", "--gres=gpu:1", "-A", "llm", "-o", "/dev/null", "--wrap", "sleep 600"]
    waiting = pool.lab.run(["sbatch", *options], "alice").stdout.strip()
    with Load(pool) as load:
        serve(pool, **first | {"command": ["/no/such/server"]})
        shown = pool.until("chat", 60, state="ready", reason_code="rolled_back", ready_replicas=2)
        assert "cannot run /no/such/server" in shown.log_tail.lines[0]

        serve(pool, **first | {"env": {"VERSION": "2"}})
        shown = pool.until("chat", 90, state="ready", ready_replicas=2)
        pool.kill_control_plane()
        assert {one.version for one in load.go_on()} == {"2"}
    assert load.failures == []
    assert sorted(run.standing for run in shown.runs if run.standing) == ["borrowed", "guaranteed"]
    assert (field(pool.lab, waiting, "State"), field(pool.lab, waiting, "RestartCnt")) == ("PENDING", "0")


@only_24
@nodes(1, 2)
def test_a_low_key_adds_a_replica_only_while_no_job_wants_its_gpu(slurm_pool):
    def jobs():
        listed = pool.lab.run(["squeue", "-h", "-n", "chat", "-o", "%q %T"]).stdout
        return sorted(listed.splitlines())

    pool = slurm_pool.up({"teams": TEAMS})
    serve(pool, **chat_endpoint(replicas={"min": 1, "max": 2}, target_concurrency=1))
    pool.until("chat", 60, state="ready")
    url, key = pool.client.status().gateway_url, pool.client.create_key("chat", priority="low").secret
    with ThreadPoolExecutor(2) as callers:
        streams = [callers.submit(stream, url, key, tokens=100) for _ in range(2)]
        pool.until("chat", 60, ready_replicas=2)
    assert [one.result().failure for one in streams] == [None, None]
    assert jobs() == ["gpupool-low RUNNING", "gpupool-serving RUNNING"]

    options = ["--parsable", "--gres=gpu:1", "-A", "llm", "-o", "/dev/null", "--wrap", "sleep 600"]
    plain = pool.lab.run(["sbatch", *options], "alice").stdout.strip()
    until_state(pool.lab, "RUNNING", plain)
    eventually(lambda: jobs() == ["gpupool-low PENDING", "gpupool-serving RUNNING"], "the spare one to wait")
    pool.until("chat", state="ready", replicas=1)
    assert [event.subject for event in pool.client.events(limit=200) if event.kind == "evicted"] == ["chat"]
