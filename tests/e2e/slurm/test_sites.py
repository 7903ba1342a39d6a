"""Clusters as sites really set them up, rather than as the test cluster is tuned."""

import time

import pytest

from tests.e2e.slurm.scenery import (
    TEAMS,
    field,
    guarantee,
    nodes,
    only_22,
    only_24,
    serve,
    until_accounts,
    until_held,
    until_state,
)
from tests.support.slurm.config import Node
from tests.support.waiting import eventually

SLURMS_DEFAULTS = """
SchedulerParameters=batch_sched_delay=3
KillWait=30
AuthInfo=cred_expire=120
SelectTypeParameters=CR_Core
"""
# No GPU type, hyperthreads, cores that do not divide among the GPUs, and a part kept for the system.
PLAIN_NODES = [
    Node("n1", None, gpus=4, cores=7, threads=2, extra="CoreSpecCount=1 MemSpecLimit=4000"),
    Node("cpu1", gpus=0),
]


@pytest.mark.timeout(240)
@pytest.mark.lab(nodes=PLAIN_NODES, conf=SLURMS_DEFAULTS, prolog=False)
def test_a_plain_site_with_maintenance_ahead(slurm_pool):
    lab = slurm_pool.lab
    maintenance = ["Flags=MAINT", "Nodes=ALL", "Users=root", "StartTime=now+7days", "Duration=60"]
    lab.run(["scontrol", "create", "reservation", "ReservationName=repairs", *maintenance])
    pool = slurm_pool.up({"teams": TEAMS})
    pool.job("alice", "whole", "true", gpus=4, time_limit="1h")
    assert pool.client.wait("whole", timeout_s=60).state == "succeeded"

    victim = lab.sbatch("alice", "--gres=gpu:4", "--time=60", "-q", "low")
    until_state(lab, "RUNNING", victim)
    pool.job("bob", "endless", "true", priority="high")
    assert "maintenance" in pool.until("endless", reason_code="cluster_queue", timeout_s=60).reason
    assert pool.events("evicted") == []

    guarantees = {"prod": {"project": "chat", "gpus": 2, "block": 2, "run_as": "chat"}}
    users = {name: {"unix_user": name} for name in ("alice", "bob", "carol")}
    pool.client.apply({"kind": "pool", "teams": TEAMS, "users": users, "guarantees": guarantees})
    until_held(pool)
    serve(pool, replicas=3, guarantee="prod", memory="1G")
    runs = pool.until("chat", ready_replicas=3, timeout_s=60).runs
    assert sorted(run.standing for run in runs) == ["borrowed", "guaranteed", "guaranteed"]
    assert (len(pool.events("evicted")), field(lab, victim, "RestartCnt")) == (1, "1")
    limits = ["squeue", "-h", "-t", "R", "-o", "%l"]
    eventually(lambda: lab.run(limits).stdout.split() == ["UNLIMITED"] * 2, "the limits to be lifted")
    assert pool.client.verify().passed


@only_24
@pytest.mark.lab(nodes=[Node("n1", gpus=1, partitions=("short",)), Node("n2", gpus=1, partitions=("long",))])
def test_room_is_made_only_in_a_partition_that_takes_the_job(slurm_pool):
    lab = slurm_pool.lab
    for partition, minutes in (("short", 30), ("long", 120)):
        lab.run(["scontrol", "update", f"partition={partition}", f"MaxTime={minutes}"])
    pool = slurm_pool.up({"teams": TEAMS})
    cheap = lab.sbatch("alice", "--gres=gpu:1", "-q", "low", "-p", "short")
    dear = lab.sbatch("alice", "--gres=gpu:1", "-q", "normal", "-p", "long")
    until_state(lab, "RUNNING", cheap, dear)
    pool.job("bob", "all-it-allows", "true", priority="high", time_limit="2h")
    assert pool.client.wait("all-it-allows", timeout_s=30).state == "succeeded"
    assert [field(lab, job, "RestartCnt") for job in (cheap, dear)] == ["0", "1"]


@only_22
@nodes(2, 4)
@pytest.mark.parametrize(
    "asks", ["--gres=gpu:1 --cpus-per-gpu=30", "--gres=gpu:1 --mem-per-gpu=60G", "--gpus=6"]
)
def test_enough_is_evicted_however_a_plain_job_asks(slurm_pool, asks):
    pool, lab = slurm_pool.up({"teams": TEAMS}, agents=False), slurm_pool.lab
    small = [lab.sbatch("alice", "--gres=gpu:1", "-c8", "--mem=15G", "-q", "low") for _ in range(8)]
    until_state(lab, "RUNNING", *small)
    until_accounts(pool)
    until_state(lab, "RUNNING", lab.sbatch("bob", *asks.split(), "-A", "gpupool-llm", "-q", "gpupool-high"))
    assert len(pool.events("evicted")) == (6 if asks == "--gpus=6" else 4)


@nodes(1, 3)
def test_a_backlog_whose_limit_shows_only_at_the_head_of_the_queue_evicts_nothing(slurm_pool):
    pool, lab = (
        slurm_pool.up({"teams": TEAMS, "slurm": {"qos": {"urgent": "high"}}}, agents=False),
        slurm_pool.lab,
    )
    lab.run(["sacctmgr", "-i", "add", "qos", "urgent", "Priority=90", "MaxTRESPerUser=gres/gpu=1"])
    lab.run(["sacctmgr", "-i", "modify", "user", "bob,carol", "set", "qos+=urgent"])
    until_accounts(pool)
    urgent = ("--gres=gpu:1", "-A", "vision", "-q", "urgent")
    victims = [lab.sbatch("alice", "--gres=gpu:1", "-q", "low") for _ in range(2)]
    until_state(lab, "RUNNING", lab.sbatch("bob", *urgent), *victims)
    lab.sbatch("carol", "--gres=gpu:3", "-w", "n1", "-A", "gpupool-chat", "-q", "gpupool-serving")
    backlog = [lab.sbatch("bob", *urgent) for _ in range(4)]
    # It is behind them in the same line, so they have all had their turn once it runs.
    within_limit = lab.sbatch("carol", *urgent)
    until_state(lab, "RUNNING", within_limit)
    (event,) = pool.events("evicted")
    assert f"slurm-{within_limit}" in event.message
    assert {(field(lab, job, "State"), field(lab, job, "Nice")) for job in backlog} == {("PENDING", "0")}


@only_24
@pytest.mark.lab(nodes=[Node("n1", gpus=1, partitions=("pool", "debug"))])
def test_nothing_is_evicted_for_room_that_a_higher_tier_would_take(slurm_pool):
    lab = slurm_pool.lab
    lab.run(["scontrol", "update", "partition=debug", "PriorityTier=10"])
    pool = slurm_pool.up({"teams": TEAMS}, agents=False)
    running, waiting = (lab.sbatch("alice", "--gres=gpu:1", "-q", "low", "-p", "debug") for _ in range(2))
    until_accounts(pool)
    newcomer = lab.sbatch("bob", "--gres=gpu:1", "-A", "gpupool-llm", "-q", "gpupool-high")
    time.sleep(12)
    assert pool.events("evicted") == []
    lab.run(["scancel", waiting])
    until_state(lab, "RUNNING", newcomer)
    assert field(lab, running, "RestartCnt") == "1"


@nodes(1, 1)
def test_a_holder_that_starts_without_the_control_plane_has_no_time_limit(slurm_pool):
    lab = slurm_pool.lab
    lab.run(["scontrol", "update", "partition=pool", "MaxTime=30", "DefaultTime=5"])
    pool = slurm_pool.up({"teams": TEAMS, "eviction": {"mode": "observe"}}, agents=False)
    until_state(lab, "RUNNING", blocker := lab.sbatch("alice", "--gres=gpu:1"))
    pool.client.apply({"kind": "pool", "teams": TEAMS, "guarantees": guarantee(1)})
    eventually(lambda: pool.events("would_evict"), "the holder to wait")
    pool.kill_control_plane()
    lab.run(["scancel", blocker])
    shown = ["squeue", "-h", "-t", "R", "-n", "guarantee-prod", "-o", "%l"]
    assert eventually(lambda: lab.run(shown).stdout.strip(), "the holder") in ("UNLIMITED", "365-00:00:00")
