"""The ledger against sreport, Slurm's own account of the same hours."""

import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.e2e.slurm.scenery import TEAMS, accounted, guarantee, serve, until_held, until_state
from tests.support.waiting import eventually


@pytest.mark.timeout(240)
def test_gpu_seconds_equal_sreports(slurm_pool):
    teams = {
        "product": TEAMS["product"] | {"projects": ["chat", "batch"]},
        "research": TEAMS["research"] | {"projects": ["tuning"], "accounts": ["llm", "vis*"]},
    }
    pool, lab = slurm_pool.up({"teams": teams, "guarantees": guarantee(2, block=2)}), slurm_pool.lab
    serve(pool, guarantee="prod")
    pool.until("chat", state="ready", timeout_s=60)
    (held,) = {node.name for node in pool.client.nodes() if any(one.guarantee for one in node.devices)}
    spare, doomed = sorted({"n1", "n2", "n3"} - {held})

    suspended = lab.sbatch("bob", "-A", "vision", "--gpus=3", "-w", held)
    exclusive = lab.sbatch("alice", "--exclusive", "-w", "n4", script="sleep 2")
    gang = lab.sbatch("alice", "-q", "high", "--gpus-per-node=4", "-w", f"{spare},{doomed}")
    plain_victim = lab.sbatch("carol", "-q", "low", "--gres=gpu:h100:4", "-w", spare)
    until_state(lab, "RUNNING", suspended, gang, plain_victim)
    lab.sbatch("carol", "--array=1-6", "--gres=gpu:h100:1", "-w", held, script="sleep 1.2")
    lab.sbatch("bob", "-A", "llm", "--gres=gpu:1", "-w", held, script="true")
    pool.job("alice", "tune", "sleep 600", gpus="h100:4", priority="low")
    pool.until("tune", state="running")
    lab.run(["scontrol", "suspend", suspended])
    time.sleep(3)
    lab.run(["scontrol", "resume", suspended])

    pool.job("carol", "rush", "sleep 2", project="batch", gpus="h100:4", nodes=2, priority="serving")
    assert pool.client.wait("rush", timeout_s=60).state == "succeeded"
    assert len(pool.events("evicted")) == 2
    pool.until("tune", state="running", evictions=1)

    # All of this happens behind the control plane's back.
    pool.kill_control_plane()
    lab.sbatch("bob", "-A", "vision", "--array=1-3", "--gres=gpu:a100:2", script="sleep 1.2")
    lab.stop_node(doomed)
    lab.run(["scontrol", "update", f"node={doomed}", "state=down", "reason=unplugged"])
    time.sleep(4)
    pool.gpupool("up", "--detach")
    until_state(lab, "COMPLETED", exclusive)
    until_held(pool)
    # A job that is cancelled as it starts may leave no word of its GPUs.
    until_state(lab, "RUNNING", plain_victim)
    victim_id = f"slurm-{plain_victim}"
    eventually(
        lambda: any(one.id == victim_id and one.state == "running" for one in pool.client.workloads()),
        "the pool to see the victim run again",
    )
    lab.run(["scancel", suspended, gang, plain_victim])
    pool.gpupool("down", "--stop-work")
    eventually(lambda: not lab.run(["squeue", "-h"]).stdout, "every job to end", 60)

    expected = lab.sreport_gpu_seconds()
    ended = datetime.now(UTC).replace(microsecond=0)
    pool.gpupool("up", "--detach")
    report = pool.client.usage(["project", "team", "user", "workload"], end=ended)
    seconds = Counter()
    for row in report.rows:
        if row.project == "chat":
            seconds["gpupool-guarantee-prod", "chat"] += row.gpu_hours * 3600
        else:
            account = row.project if row.project in ("llm", "vision") else f"gpupool-{row.project}"
            seconds[account, row.user] += row.gpu_hours * 3600
    assert {key: round(value, 6) for key, value in seconds.items()} == expected
    assert len(expected) >= 6
    assert {"REQUEUED", "NODE_FAIL"} <= {state for (state,) in accounted(lab, "State")}
    assert {row.team for row in report.rows if row.project in ("llm", "vision")} == {"research"}
    assert report.gpu_hours["standby"] > 0 < report.gpu_hours["down"]
    lost = {row.user for row in report.rows if row.lost_to_evictions_gpu_hours}
    assert (lost, report.used.lost_to_faults_gpu_hours > 0) == ({"alice", "carol"}, True)

    def has_all_gpu_ids():
        verification = pool.client.verify()
        assert verification.passed, verification
        return "without GPU ids" not in " ".join(check.claim for check in verification.checks)

    # Which GPUs a job had comes from its node's agent, and the agents have only just been let back in.
    eventually(has_all_gpu_ids, "every record to have its GPUs' ids")
