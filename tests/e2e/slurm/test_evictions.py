"""The policy chooses the victims, whoever submitted them, and the newcomer gets their GPUs."""

import subprocess
import time

from tests.e2e.slurm.scenery import (
    TEAMS,
    accounted,
    field,
    nodes,
    only_22,
    only_24,
    serve,
    until_accounts,
    until_state,
)
from tests.support.waiting import eventually

SAVES = 'trap "sleep {}; echo saved; exit 0" TERM; echo "run $GPUPOOL_RESTARTS"; sleep 600 & wait'


def restarts(lab, *jobs):
    return [int(field(lab, job, "RestartCnt")) for job in jobs]


@nodes(1, 2)
def test_freed_gpus_wait_for_the_newcomer_while_a_slower_victim_saves(slurm_pool):
    pool, lab = slurm_pool.up({"teams": TEAMS}), slurm_pool.lab
    for name, seconds in (("quick", 0), ("slow", 4)):
        pool.job("alice", name, SAVES.format(seconds), priority="low")
    for name in ("quick", "slow"):
        eventually(lambda name=name: "run 0" in pool.log(name), f"{name} to start")
    # It ends before the slow victim would have to, so backfill would gladly start it.
    lurker = lab.sbatch("bob", "--gres=gpu:1", "-q", "low", "--time=1", script="true")
    pool.job("bob", "urgent", "echo started", gpus=2, priority="high")

    pool.until("quick", evictions=1)
    assert "gpupool-fence-n1" in lab.run(["scontrol", "show", "reservation"]).stdout
    assert pool.client.show("urgent").reason_code == "evicting"
    assert pool.client.wait("urgent", timeout_s=30).state == "succeeded"
    assert pool.client.show("urgent").started_at.timestamp() < _start_s(lab, lurker) + 1
    for name in ("quick", "slow"):
        eventually(lambda name=name: pool.log(name) == "run 0\nsaved\nrun 1\n", f"{name} to resume")
        assert [run.state for run in pool.until(name, state="running").runs] == ["evicted", "running"]
    assert [(one.actor, one.subject) for one in pool.events("evicted")] in (
        [("bob", "quick"), ("bob", "slow")],
        [("bob", "slow"), ("bob", "quick")],
    )
    assert "gpupool" not in lab.run(["scontrol", "show", "reservation"]).stdout


@nodes(2, 4, conf="AuthInfo=cred_expire=120")
def test_a_replica_takes_the_cheapest_plain_job_whose_dependent_stays_waiting(slurm_pool):
    pool, lab = slurm_pool.up({"teams": TEAMS}), slurm_pool.lab
    gang = lab.sbatch("alice", "-N2", "--gres=gpu:3", "-q", "low")
    until_state(lab, "RUNNING", gang)
    small = lab.sbatch("alice", "--gres=gpu:1", "-q", "low", script='trap "exit 0" TERM; sleep 600 & wait')
    precious = lab.sbatch("bob", "--gres=gpu:1", "-q", "normal")
    dependent = lab.sbatch("alice", f"--dependency=afterok:{small}", script="true")
    until_state(lab, "RUNNING", small, precious)

    serve(pool)
    pool.until("chat", state="ready")
    assert restarts(lab, gang, small, precious) == [0, 1, 0]
    assert (field(lab, dependent, "State"), field(lab, dependent, "Reason")) == ("PENDING", "Dependency")
    (event,) = pool.events("evicted")
    assert (event.actor, event.message) == ("carol", "evicted by chat (serving priority), and requeued")
    assert pool.client.show(small).state == "waiting"

    # Left to itself, Slurm would keep it waiting for two minutes.
    pool.client.stop("chat")
    until_state(lab, "RUNNING", small)


@only_22
@nodes(1, 3)
def test_jobs_that_an_eviction_would_end_are_the_last_resort(slurm_pool):
    # Bob's are within quota, or the sturdy one would evict them as soon as it could start again.
    teams = {"product": TEAMS["product"], "owners": {"accounts": ["vision"], "quota": 2}}
    pool, lab = slurm_pool.up({"teams": teams}), slurm_pool.lab
    fragile = lab.sbatch("bob", "--gres=gpu:1", "-q", "low", "--no-requeue")
    sturdy = lab.sbatch("alice", "--gres=gpu:1", "-q", "high")
    salloc = [*lab.prefix("bob"), "salloc", "--gres=gpu:1", "-q", "normal", "-J", "shell", "sleep", "600"]
    with subprocess.Popen(salloc, stdin=subprocess.DEVNULL) as shell:
        try:
            eventually(lambda: pool.client.status().gpus_free == 0, "the node to fill")
            interactive = lab.run(["squeue", "-h", "-n", "shell", "-o", "%i"]).stdout.strip()
            for replicas, states in enumerate(
                [
                    ("PENDING", "RUNNING", "RUNNING"),
                    ("PENDING", "CANCELLED", "RUNNING"),
                    ("PENDING", "CANCELLED", "CANCELLED"),
                ],
                1,
            ):
                serve(pool, replicas)
                pool.until("chat", ready_replicas=replicas)
                assert tuple(field(lab, job, "State") for job in (sturdy, fragile, interactive)) == states
        finally:
            shell.kill()


@nodes(2, 2)
def test_a_plain_array_reclaims_its_teams_quota_from_higher_priorities(slurm_pool):
    teams = {
        "lenders": {"accounts": ["vision"], "quota": 2},
        "borrowers": {"projects": ["llm"], "members": ["alice"], "max_priority": "high"},
    }
    pool, lab = slurm_pool.up({"teams": teams, "eviction": {"min_runtime": "2s"}}), slurm_pool.lab
    until_accounts(pool)
    borrowed = [
        lab.sbatch("alice", "--gres=gpu:1", "-A", "gpupool-llm", "-q", "gpupool-high") for _ in range(4)
    ]
    until_state(lab, "RUNNING", *borrowed)
    array = lab.sbatch("carol", "--gres=gpu:1", "-A", "vision", "-q", "low", "--array=1-4", "--nice=7")

    until_state(lab, "RUNNING", f"{array}_1", f"{array}_2")
    time.sleep(4)
    assert sorted(restarts(lab, *borrowed)) == [0, 0, 1, 1]
    assert {event.message for event in pool.events("evicted")} == {
        f"evicted by sbatch (slurm-{array}_{task}) (quota of team lenders), and requeued" for task in (1, 2)
    }
    assert {one.name: (one.in_use, one.borrowed) for one in pool.client.status().teams} == {
        "lenders": (2, 0),
        "borrowers": (2, 2),
    }

    # Once it waits again, nothing of its pin is left.
    lab.run(["scontrol", "requeuehold", f"{array}_1"])
    eventually(lambda: "ReqNodeList=(null)" in (shown := _shown(lab, f"{array}_1")) and "Nice=7" in shown)


@only_24
@nodes(2, 1)
def test_nothing_is_evicted_for_a_job_that_would_not_start_there(slurm_pool):
    pool, lab = slurm_pool.up({"teams": TEAMS}), slurm_pool.lab
    lab.run(["scontrol", "update", "partition=pool", "MaxTime=60"])
    cheap = lab.sbatch("alice", "--gres=gpu:1", "-q", "low", "-w", "n1")
    dear = lab.sbatch("alice", "--gres=gpu:1", "-q", "normal", "-w", "n2")
    until_state(lab, "RUNNING", cheap, dear)
    until_accounts(pool)
    high = ("--gres=gpu:1", "-A", "gpupool-llm", "-q", "gpupool-high")
    for hindrance in ("--hold", "--begin=now+1hour", f"--dependency=afterok:{dear}", "--time=120"):
        lab.sbatch("bob", *high, hindrance)
    pool.job("bob", "too-long", "true", priority="high", time_limit="2h")
    assert "PartitionTimeLimit" in pool.until("too-long", reason_code="cluster_queue").reason
    time.sleep(3)
    assert (restarts(lab, cheap, dear), pool.events("evicted")) == ([0, 0], [])

    until_state(lab, "RUNNING", lab.sbatch("bob", *high, "--exclude=n1"))
    assert restarts(lab, cheap, dear) == [0, 1]


def _shown(lab, job):
    return lab.run(["scontrol", "show", "job", job]).stdout


def _start_s(lab, job):
    return int(
        eventually(
            lambda: next(
                (start for one, start in accounted(lab, "JobID", "Start") if one == job and start.isdigit()),
                None,
            ),
            "its start",
            60,
        )
    )
