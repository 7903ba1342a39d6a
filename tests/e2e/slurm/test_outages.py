"""Slurm's daemons go away and come back."""

from collections import Counter

import pytest

from tests.e2e.slurm.scenery import TEAMS, Caller, accounted, guarantee, nodes, serve
from tests.support.waiting import eventually

ONCE = 'echo "$GPUPOOL_NAME" >> ran.$USER'


@pytest.mark.timeout(300)
@nodes(2, 2)
def test_inference_goes_on_and_nothing_is_lost_or_submitted_twice(slurm_pool):
    pool, lab = slurm_pool.up({"teams": TEAMS, "guarantees": guarantee(1)}), slurm_pool.lab
    serve(pool, guarantee="prod")
    pool.job("alice", "before", f"{ONCE}; until [ -e go ]; do sleep 0.1; done; exit 3")
    pool.until("chat", state="ready", timeout_s=60)
    pool.until("before", state="running")

    with Caller(pool) as caller:
        lab.stop("slurmdbd")
        eventually(lambda: "slurmdbd does not answer" in pool.warnings(), "a warning")
        pool.job("alice", "without-database", f"{ONCE}; sleep 2")
        assert pool.client.wait("without-database", timeout_s=30).state == "succeeded"
        report = pool.client.usage()
        assert report.gpu_hours["unknown"] > 0
        assert any("slurmdbd does not answer" in warning for warning in report.warnings)
        caller.goes_on()

        lab.stop("slurmctld")
        (pool.folder / "go").touch()
        pool.job("alice", "without-controller", ONCE)
        # The warning can come sooner, from an `sbatch` that followed the last good look.
        pool.until("without-controller", reason_code="engine_unavailable", timeout_s=60)
        assert "slurmctld does not answer" in pool.warnings()
        assert {node.state for node in pool.client.nodes()} == {"unknown"}
        pool.kill_control_plane()
        assert "slurmctld does not answer" in pool.gpupool("up", "--detach").stderr
        caller.goes_on()

        lab.start("slurmdbd")
        lab.start("slurmctld")
        assert pool.client.wait("without-controller", timeout_s=90).state == "succeeded"
        assert pool.client.wait("before", timeout_s=60).exit_code == 3
        eventually(lambda: "does not answer" not in pool.warnings(), "the warnings to end", 60)
        caller.goes_on()
    assert caller.failures == []
    names = ["before", "without-database", "without-controller"]
    assert pool.lines("ran.alice") == names
    assert pool.client.show("chat").restarts == 0
    eventually(
        lambda: Counter(name for (name,) in accounted(lab, "JobName")) == Counter([*names, "guarantee-prod"])
    )
    eventually(
        lambda: "without-database" in {row.workload for row in pool.client.usage("workload").rows},
        timeout_s=60,
    )
    eventually(lambda: pool.client.usage().gpu_hours["unknown"] == 0, "the outage to be filled in", 60)
    assert pool.client.verify().passed
