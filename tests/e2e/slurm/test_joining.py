"""An admin joins a cluster that is in use, manages part of it, and leaves."""

import json

import pytest

from tests.e2e.slurm.scenery import (
    TEAMS,
    accounted,
    field,
    guarantee,
    only_22,
    only_24,
    until_accounts,
    until_state,
)
from tests.support.live_pool import FREE_PORTS
from tests.support.slurm_pool import USERS
from tests.support.waiting import eventually

ODD_NAMES = ["a|b,c;d", "it's $(touch pwned) `x` [red]y[/red]", "two\nlines", "\x1b[2J=1+1 é", "-", "%j ~"]
FORGERY = "x\n   Socks/Node=*\n     Nodes=n2 CPU_IDs=0-31 Mem=1 GRES=gpu:h100:8(IDX:0-7)\nJobId=1"


def site(lab):
    shown = ("association", "account", "user", "qos")
    return [lab.run(["sacctmgr", "-nP", "show", what]).stdout for what in shown]


@pytest.mark.timeout(240)
def test_join_manage_and_leave(slurm_pool):
    pool, lab = slurm_pool, slurm_pool.lab
    until_state(lab, "COMPLETED", past := lab.sbatch("carol", "--gres=gpu:2", script="sleep 2"))
    outside = lab.sbatch("alice", "-p", "pool", "--gres=gpu:a100:6", "-q", "low")
    inside = lab.sbatch("alice", "-p", "spare", "--gres=gpu:2", "-q", "normal")
    until_state(lab, "RUNNING", outside, inside)
    eventually(lambda: all(eligible.isdigit() for (eligible,) in accounted(lab, "Eligible")))
    before = site(lab)

    joined = pool.gpupool("cluster", "join", *FREE_PORTS)
    assert "history is imported" in joined.stderr
    status = pool.json("status")
    assert (status["engine"], status["gpus"], status["gpus_used"], status["shared"]) == ("slurm", 32, 8, True)
    assert (status["cluster"]["mode"], status["cluster"]["running_jobs"]) == ("read_only", 2)
    ((start, end),) = [row[1:] for row in accounted(lab, "JobID", "Start", "End") if row[0] == past]
    (row,) = [row for row in pool.client.usage(["project", "team"]).rows if row.project == "vision"]
    assert (row.team, round(row.gpu_hours * 3600)) == ("default", 2 * (int(end) - int(start)))
    assert "cluster manage" in pool.gpupool("run", "--", "true", status=2).stderr
    pool.apply({"kind": "pool", "teams": TEAMS, "users": USERS})
    assert {row.project: row.team for row in pool.client.usage(["project", "team"]).rows} == {
        "vision": "research",
        "llm": "research",
    }

    assert "Did you mean 'spare'?" in pool.gpupool("cluster", "manage", "-p", "spar", status=2).stderr
    declined = pool.gpupool("cluster", "manage", "-p", "spare", stdin="n\n", status=1)
    assert "gpupool-llm" in declined.stdout
    assert site(lab) == before
    pool.gpupool("cluster", "manage", "-p", "spare", stdin="y\n")
    assert pool.client.status().cluster.mode == "observe"
    assert (
        "never fit"
        in pool.gpupool("run", "--gpus", "h100:1", "--", "true", env=_token(pool), status=2).stderr
    )

    pool.job("bob", "urgent", "true", gpus=2, priority="high")
    assert f"slurm-{inside}" in pool.until("urgent", reason_code="observe_mode").reason
    assert len(pool.events("would_evict")) == 1
    policy = {"kind": "pool", "name": "renamed", "teams": TEAMS, "users": USERS}
    pool.apply(policy)
    assert pool.client.status().cluster.mode == "observe"
    assert "still live: urgent" in pool.gpupool("cluster", "leave", "--yes", status=2).stderr
    assert [field(lab, job, "RestartCnt") for job in (outside, inside)] == ["0", "0"]

    on_a100 = {"prod": guarantee(1)["prod"] | {"gpu_type": "a100"}}
    pool.apply(policy | {"eviction": {"mode": "enforce"}})
    assert pool.client.wait("urgent", timeout_s=60).state == "succeeded"
    assert [field(lab, job, "RestartCnt") for job in (outside, inside)] == ["0", "1"]
    pool.apply(policy | {"guarantees": on_a100})
    eventually(lambda: pool.client.status().guarantees[0].held, "the block", 60)

    assert "cancel 1 holder job" in pool.gpupool("cluster", "leave", "--yes").stdout
    eventually(lambda: pool.client.status().cluster.mode == "read_only", "the pool to have left", 60)
    assert site(lab) == before
    until_state(lab, "RUNNING", outside, inside)
    assert field(lab, outside, "RestartCnt") == "0"
    assert pool.client.verify().passed


@only_22
@pytest.mark.lab(conf="AccountingStorageTRES=cpu\nPriorityWeightQOS=0", prolog=False)
def test_a_cluster_that_lacks_settings_is_told_the_lines(slurm_pool):
    pool = slurm_pool
    joined = pool.gpupool("cluster", "join", *FREE_PORTS)
    lines = joined.stdout.splitlines()
    assert any(line.startswith("AccountingStorageTRES=") and "gres/gpu:h100" in line for line in lines)
    assert any(line.startswith("Prolog=/") for line in lines)
    assert "once nothing is missing" in joined.stderr
    assert "cannot be managed" in pool.gpupool("cluster", "manage", "--yes", status=2).stderr
    # Without tracked GPUs, Slurm's accounting cannot say what was used.
    until_state(pool.lab, "COMPLETED", pool.lab.sbatch("alice", "--gres=gpu:2", script="sleep 2"))
    report = pool.client.usage()
    assert report.gpu_hours["free"] == 0 < report.gpu_hours["unknown"]
    assert any("AccountingStorageTRES" in warning for warning in report.warnings)


def test_names_and_comments_stay_text(slurm_pool):
    pool, lab = slurm_pool.up({"teams": TEAMS}, agents=False), slurm_pool.lab
    names = [*ODD_NAMES, FORGERY]
    options = ("--gres=gpu:1", "-w", "n1", "-o", "/dev/null")
    jobs = [lab.sbatch("alice", *options, f"--job-name={name}", f"--comment={FORGERY}") for name in names]
    eventually(lambda: pool.client.status().gpus_used >= len(names), "the jobs to show")
    assert {one["id"]: one["name"] for one in pool.json("ps")} == {
        f"slurm-{job}": name for job, name in zip(jobs, names, strict=True)
    }
    assert [node.gpus - node.gpus_free for node in pool.client.nodes()] == [len(names), 0, 0, 0]
    eventually(lambda: len(pool.client.usage("workload").rows) == len(names), "the jobs in the ledger")
    assert {row.workload for row in pool.client.usage("workload").rows} == set(names)
    for command in (["ps"], ["nodes"], ["show", jobs[3]], ["usage", "--by", "workload"], ["events"]):
        assert "\x1b" not in pool.gpupool(*command).stdout
    assert len(pool.gpupool("ps").stdout.splitlines()) == 1 + len(names)
    assert f"scancel {jobs[0]}" in pool.gpupool("stop", jobs[0], status=2).stderr
    assert not list(lab.scratch.rglob("pwned"))


@only_24
def test_drift_is_repaired_and_limits_bind_plain_jobs(slurm_pool):
    teams = TEAMS | {"research": TEAMS["research"] | {"limit": {"h100": 2}}}
    pool, lab = slurm_pool.up({"teams": teams}, agents=False), slurm_pool.lab
    until_accounts(pool)
    show = ["sacctmgr", "-nP", "show", "association", "account=gpupool-team-research", "format=GrpTRES"]
    assert lab.run(show).stdout.strip() == "gres/gpu:h100=2"
    lab.run(
        ["sacctmgr", "-i", "modify", "account", "gpupool-team-research", "set", "GrpTRES=gres/gpu:h100=20"]
    )
    eventually(lambda: lab.run(show).stdout.strip() == "gres/gpu:h100=2", "the repair", 60)
    first, second = (lab.sbatch("alice", "-A", "gpupool-llm", "--gres=gpu:h100:2") for _ in range(2))
    eventually(
        lambda: (field(lab, first, "State"), field(lab, second, "Reason")) == ("RUNNING", "AssocGrpGRES")
    )
    assert lab.run(
        ["sbatch", "-A", "gpupool-llm", "-q", "gpupool-serving", "--wrap", "true"], "alice", check=False
    ).returncode

    clash = {"kind": "pool", "teams": {"a": {"projects": ["LLM", "llm"]}}}
    assert "<stdin>:1" in pool.gpupool("apply", "-f", "-", stdin=json.dumps(clash), status=2).stderr


def _token(pool):
    return {"GPUPOOL_TOKEN": pool.client.create_token(user="bob").secret}


@only_22
def test_waiting_work_follows_the_managed_partitions(slurm_pool):
    pool, lab = slurm_pool.up({"teams": TEAMS}), slurm_pool.lab
    pool.client.manage_cluster(["spare"])
    until_state(lab, "RUNNING", lab.sbatch("alice", "-p", "spare", "--gres=gpu:8"))
    pool.job("bob", "patient", "echo $GPUPOOL_NODE", priority="low")
    eventually(lambda: "Slurm job" in pool.client.show("patient").reason, "it to wait in Slurm")
    pool.client.manage_cluster()
    assert len(pool.client.wait("patient", timeout_s=30).runs) == 1
    assert pool.log("patient") == "n1\n"
