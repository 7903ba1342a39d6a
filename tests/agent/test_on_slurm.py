"""A node's readings on real Slurm: which job and run each process on a GPU is of."""

import os

import pytest

from gpupool.agent.telemetry import buffer
from tests.e2e.slurm.scenery import TEAMS, guarantee, nodes
from tests.support.nvml_stub import NvmlStub, StubGpu
from tests.support.slurm.machine import SPOOL
from tests.support.waiting import eventually


def says(name):
    return f"echo $$ $SLURM_JOB_ID $CUDA_VISIBLE_DEVICES > {name}; exec sleep 600"


@pytest.mark.timeout(240)
@nodes(1, 4)
def test_processes_are_tied_to_runs_steps_and_plain_jobs(slurm_pool):
    pool, lab = slurm_pool.up({"teams": TEAMS, "guarantees": guarantee(1)}, agents=False), slurm_pool.lab
    stub = NvmlStub(pool.folder)
    # The device files are in another order than NVML's.
    pool.start_agent("n1", stub.environment([StubGpu(f"GPU-{3 - n}", n + 1, 3 - n) for n in range(4)]))
    ids = {
        "job": pool.job("alice", "job", says("job")).id,
        "step": pool.job("carol", "step", says("step"), guarantee="prod").id,
    }
    plain = lab.sbatch("bob", "--gres=gpu:1", f"--chdir={pool.folder}", script=says("plain"))
    told = {
        name: eventually(lambda name=name: pool.lines(name), name, 90)[0].split() for name in (*ids, "plain")
    }

    pool.kill_control_plane()
    for pid, _, index in told.values():
        stub.change(f"GPU-{index}", processes={int(pid): 100})
    [free] = {"0", "1", "2", "3"} - {index for _, _, index in told.values()}
    stub.change(f"GPU-{free}", processes={os.getpid(): 1})
    folder = lab.namespaces.outside(f"{SPOOL}/n1/readings/buffer")
    eventually(folder.exists, "the monitor to start")

    def last_with_every_process():
        readings = [reading for path in sorted(folder.iterdir()) for reading in buffer.read(path)]
        return (
            readings
            and readings[-1].gpus
            and all(gpu.processes for gpu in readings[-1].gpus)
            and readings[-1]
        )

    seen = {str(gpu.index): gpu.processes[0] for gpu in eventually(last_with_every_process, "a reading").gpus}
    for name, user in (("job", "alice"), ("step", "chat"), ("plain", "bob")):
        pid, job_id, index = told[name]
        process = seen[index]
        assert (process.pid, process.is_traced, process.engine_job_id) == (int(pid), True, job_id)
        assert process.unix_user == user
        assert process.run_id.startswith(ids[name]) if name in ids else process.run_id is None
    assert (seen[free].run_id, seen[free].engine_job_id) == (None, None)

    pool.gpupool("up", "--detach")
    eventually(lambda: not any(folder.iterdir()), "the delivery")
    lab.run(["scancel", plain])
