"""Updates of an endpoint on a full cluster, under streaming load."""

from tests.e2e.slurm.scenery import TEAMS, field, guarantee, nodes, only_24, serve, until_held
from tests.e2e.streaming import Load, chat_endpoint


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
