"""Uploads and visits through srun, for a member of a shared pool."""

import sys

import pytest

from tests.e2e.slurm.scenery import only_22
from tests.support.laptop import Laptop, leave_while_flooding, work_a_day
from tests.support.waiting import eventually

POLICY = {
    "teams": {"research": {"projects": ["llm"], "members": ["alice", "bob"], "quota": 16}},
    "guarantees": {"prod": {"project": "llm", "gpus": 1, "gpu_type": "h100", "run_as": "carol"}},
}
WHERE = 'echo "$(id -un) $GPUPOOL_NODE_RANK $CUDA_VISIBLE_DEVICES $(cat note)"'


@only_22
@pytest.mark.timeout(300)
def test_a_member_works_in_jobs_gangs_and_guarantees(slurm_pool):
    pool = slurm_pool.up(POLICY)
    laptop = Laptop(pool, pool.folder / "laptop", "alice", "member")
    work_a_day(laptop, pool, f"{sys.executable} -m http.server --bind 127.0.0.1")

    laptop.write("note", "uploaded")
    laptop.gpupool("run", "-d", "--name", "gang", "--nodes", 2, "--", f"{WHERE}; sleep 600")
    laptop.gpupool("run", "-d", "--name", "step", "--guarantee", "prod", "--", f"{WHERE}; sleep 600")
    for name, rank, user in (("gang", 1, "alice"), ("step", 0, "carol")):
        own = eventually(lambda name=name, rank=rank: pool.gpupool("logs", name, "--node", rank).stdout)
        assert own.startswith(f"{user} {rank} ")
        assert laptop.gpupool("exec", name, "--node", rank, "--", WHERE).stdout == own
    leave_while_flooding(laptop, "gang")

    colleague = Laptop(pool, pool.folder / "other", "bob", "member")
    assert "runs as Unix user alice" in colleague.gpupool("exec", "gang", "--", "id", status=1).stderr
    assert colleague.gpupool("exec", "step", "--", "id", "-un").stdout == "carol\n"
    pool.stop_all()
    assert pool.client.verify().passed
