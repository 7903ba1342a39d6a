"""A bare torchrun across two Slurm nodes, evicted and resumed."""

import re

import pytest

from tests.e2e.slurm.scenery import TEAMS, nodes, only_24, serve
from tests.e2e.work import EXAMPLES
from tests.support.live_pool import BIN
from tests.support.waiting import eventually

STEPS = 20
# The first run takes its time over each step, so that it cannot finish before it is evicted.
TORCHRUN = f"torchrun train.py --steps {STEPS} --log-every 1 --step-seconds $((GPUPOOL_RESTARTS ? 0 : 2))"


@pytest.mark.programs
@pytest.mark.timeout(600)
@only_24
@nodes(2, 1)
def test_training_saves_in_its_grace_and_resumes(slurm_pool):
    pool = slurm_pool.up({"teams": TEAMS})
    env = {"PATH": f"{BIN}:/usr/bin:/bin"}
    pool.job("alice", "train", TORCHRUN, nodes=2, workdir=str(EXAMPLES), env=env, grace="60s")
    eventually(lambda: "step 1 loss" in pool.log("train"), "training to begin", 200)
    serve(pool)
    pool.until("chat", state="ready", timeout_s=90)
    pool.client.stop("chat")

    assert [run.state for run in pool.until("train", 200, state="succeeded").runs] == ["evicted", "succeeded"]
    log = pool.log("train")
    assert "resumed at step" in log
    assert re.findall(r"step (\d+) loss", log) == [str(number + 1) for number in range(STEPS)]
