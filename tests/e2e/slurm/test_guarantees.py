"""A flood of plain sbatch jobs never gets a guaranteed GPU."""

import itertools
import math
import threading
import time

import psutil
import pytest

from tests.e2e.slurm.scenery import (
    REPLICA,
    TEAMS,
    Caller,
    accounted,
    guarantee,
    nodes,
    only_24,
    serve,
    until_accounts,
    until_held,
)
from tests.support.waiting import eventually

# Each job tells by itself where and when it runs, so the check owes nothing to gpupool's record.
WITNESS = (
    "for i in $(seq 6); do echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $(date +%s.%N); sleep .5; done >>{}"
)
OPEN_TO_USERS = [
    *(("alice", "llm", qos) for qos in ("low", "normal", "high")),
    *(("bob", "gpupool-llm", f"gpupool-{qos}") for qos in ("low", "normal", "high")),
    ("carol", "gpupool-chat", "gpupool-serving"),
]


class Flood(threading.Thread):
    """Keeps jobs waiting, and notes which GPUs Slurm itself says that each holder has."""

    def __init__(self, pool):
        super().__init__()
        self.lab, self.file = pool.lab, pool.folder / "witness"
        self.file.touch()
        self.file.chmod(0o666)
        self.is_done = threading.Event()
        self.holders = {}

    def run(self):
        kinds = itertools.cycle(itertools.product((1, 2), OPEN_TO_USERS))
        while not self.is_done.wait(0.5):
            listed = self.lab.run(["squeue", "-h", "-o", "%i %t %j"], check=False)
            jobs = [line.split() for line in listed.stdout.splitlines()]
            for job, state, name in jobs:
                if (state, name) == ("R", "guarantee-prod") and job not in self.holders:
                    self._note_holder(job)
            for _ in range(0 if listed.returncode else 10 - sum(state == "PD" for _, state, _ in jobs)):
                gpus, (user, account, qos) = next(kinds)
                options = [f"--gres=gpu:{gpus}", "-A", account, "-q", qos, "-o", "/dev/null"]
                self.lab.run(["sbatch", *options, "--wrap", WITNESS.format(self.file)], user, check=False)

    def _note_holder(self, job):
        shown = self.lab.run(["scontrol", "-d", "show", "job", job], check=False).stdout
        if "IDX:" in shown:
            ranges = (part.split("-") for part in shown.split("IDX:")[1].partition(")")[0].split(","))
            indices = {index for ends in ranges for index in range(int(ends[0]), int(ends[-1]) + 1)}
            self.holders[job] = shown.split(" Nodes=")[1].split()[0], indices

    def sightings(self):
        lines = (line.split() for line in self.file.read_text().splitlines())
        return [
            (words[0], int(gpu), float(words[2]))
            for words in lines
            if len(words) == 3
            for gpu in words[1].split(",")
        ]

    def goes_on(self):
        before = len(self.sightings())
        eventually(lambda: len(self.sightings()) > before + 20, "the flood to go on", 60)


@pytest.mark.timeout(300)
@nodes(3, 4)
def test_a_flood_never_lands_on_a_guaranteed_gpu(slurm_pool):
    pool, lab = slurm_pool.up({"teams": TEAMS, "guarantees": guarantee(4, block=2)}), slurm_pool.lab
    serve(pool, replicas=2, guarantee="prod")
    pool.until("chat", ready_replicas=2, timeout_s=60)
    until_accounts(pool)
    flood = Flood(pool)
    flood.start()
    try:
        with Caller(pool) as caller:
            flood.goes_on()
            first_holders = dict(flood.holders)
            assert len({node for node, _ in first_holders.values()}) == 2

            next(one for one in lab.processes() if _is_replica(one)).kill()
            pool.until("chat", restarts=1, ready_replicas=2)
            lab.stop("slurmctld")
            caller.goes_on()
            lab.start("slurmctld")
            flood.goes_on()
            pool.kill_control_plane()
            flood.goes_on()
            caller.goes_on()
            pool.gpupool("up", "--detach")
            pool.until("chat", ready_replicas=2)
            assert flood.holders == first_holders

            failed = min(node for node, _ in first_holders.values())
            lab.stop_node(failed)
            lab.run(["scontrol", "update", f"node={failed}", "state=down", "reason=unplugged"])
            eventually(lambda: len(flood.holders) > 2, "the block to move", 60)
            until_held(pool)
            eventually(lambda: _standings(pool) == ["guaranteed"] * 2, "both replicas in the guarantee", 60)
            flood.goes_on()
            caller.goes_on()
            # How many have run by now depends on the machine's pace.
            eventually(lambda: pool.client.verify().checks[0].examined > 20, "more of the flood to run", 60)
    finally:
        flood.is_done.set()
        flood.join()

    eventually(
        lambda: (
            flood.holders.keys()
            <= {job for job, start in accounted(lab, "JobID", "Start") if start.isdigit()}
        )
    )
    spans = {job: (start, end) for job, start, end in accounted(lab, "JobID", "Start", "End")}
    seen = flood.sightings()
    for job, (node, indices) in flood.holders.items():
        start, end = (int(edge) if edge.isdigit() else math.inf for edge in spans[job])
        # Slurm's times are whole seconds, so a holder's first second may begin with its victims' last.
        assert not [one for one in seen if one[0] == node and one[1] in indices and start + 1 <= one[2] < end]
    assert len({(node, gpu) for node, gpu, _ in seen}) == 8
    verification = pool.client.verify()
    assert verification.passed, verification
    assert verification.checks[0].examined > 20


@only_24
@nodes(2, 2)
def test_blocks_follow_the_policy_and_the_pool(slurm_pool):
    pool, lab = slurm_pool.up({"teams": TEAMS, "guarantees": guarantee(2)}), slurm_pool.lab

    def holders():
        return sorted(
            lab.run(["squeue", "-h", "-t", "R", "-n", "guarantee-prod", "-o", "%N %u %i"]).stdout.splitlines()
        )

    until_held(pool)
    first, second = holders()
    assert [first.split()[:2], second.split()[:2]] == [["n1", "chat"], ["n2", "chat"]]
    assert lab.run(
        ["sbatch", "-A", "gpupool-guarantee-prod", "--wrap", "true"], "carol", check=False
    ).returncode

    job = pool.job("carol", "inside", "id -un; echo $SLURM_JOB_ID", guarantee="prod")
    assert pool.client.wait(job.id, timeout_s=30).state == "succeeded"
    assert pool.log(job.id) in [f"chat\n{holder.split()[2]}\n" for holder in (first, second)]

    lab.run(["scancel", first.split()[2]], "chat")
    eventually(lambda: len(now := holders()) == 2 and first not in now, "another holder")
    lab.run(["scontrol", "update", "node=n2", "state=drain", "reason=repairs"])
    eventually(lambda: [holder.split()[0] for holder in holders()] == ["n1", "n1"], "the block to move")

    users = {"users": {"carol": {"unix_user": "carol"}}}
    pool.client.apply({"kind": "pool", "teams": TEAMS, "guarantees": guarantee(1), **users})
    eventually(lambda: len(holders()) == 1, "one holder to go")
    lab.run(["scontrol", "update", "node=n2", "state=resume"])
    pool.client.drain_node("n2", reason="bad fan")
    drains = ["sinfo", "--noheader", "--nodes=n2", "--format=%T %E"]
    eventually(lambda: "bad fan" in lab.run(drains).stdout, "the drain")
    kept = holders()
    pool.gpupool("down")
    time.sleep(1)
    assert holders() == kept
    pool.gpupool("down", "--stop-work")
    assert holders() == []
    assert lab.run(drains).stdout.startswith("drained gpupool")


def _standings(pool):
    return [run.standing for run in pool.client.show("chat").runs if run.state == "ready"]


def _is_replica(process):
    try:
        return process.cmdline() == REPLICA
    except psutil.Error:
        return False
