"""Readings from agents on a real Slurm, against its accounting."""

import pytest

from tests.e2e.slurm.scenery import TEAMS, guarantee, nodes, until_held, until_state
from tests.support.nvml_stub import NvmlStub, StubGpu
from tests.support.waiting import eventually


@nodes(1, 4)
@pytest.mark.timeout(240)
def test_plain_jobs_own_jobs_and_guarantees_are_measured(slurm_pool):
    policy = {"teams": TEAMS, "guarantees": guarantee(1), "idle": {"warn_after": "3s", "stop_after": "20s"}}
    pool, lab, stub = slurm_pool.up(policy, agents=False), slurm_pool.lab, NvmlStub(slurm_pool.folder)
    gpus = [StubGpu(f"GPU-{n}", bus=n + 1, minor=n, power_w=100) for n in range(4)]
    pool.start_agent("n1", env=stub.environment(gpus))
    until_held(pool)
    script = f"echo $$ > {pool.folder}/plain.pid; exec sleep 600"
    plain = lab.sbatch("bob", "-A", "vision", "-J", "=plain", "--gpus=1", script=script)
    array = lab.sbatch("bob", "-A", "vision", "-J", "task", "--gpus=1", "--array=5", script="sleep 600")
    until_state(lab, "RUNNING", plain)
    pool.job("carol", "own", "echo $$ > own.pid; exec sleep 600", guarantee="prod")
    pool.job("alice", "nap", "sleep 600")
    pids = {
        name: int(eventually(lambda name=name: pool.lines(f"{name}.pid"))[0]) for name in ("plain", "own")
    }

    def shown(workload, **wanted):
        def probe():
            found = (gpu for gpu in pool.client.gpus().gpus if gpu.workload == workload)
            return next((gpu for gpu in found if all(getattr(gpu, k) == v for k, v in wanted.items())), None)

        return eventually(probe, f"{workload} to show {wanted}")

    working, guarded = shown("=plain", state="idle"), shown("own", guarantee="prod")
    stub.change(working.uuid, utilization=80, sm_activity=40, processes={pids["plain"]: 512})
    stub.change(guarded.uuid, utilization=80, sm_activity=40, processes={pids["own"]: 512})
    assert shown("=plain", state="busy").workload_id == f"slurm-{plain}"
    assert not shown("own", state="busy").has_stranger

    assert pool.until("nap", state="stopped", timeout_s=60).reason_code == "idle"
    task = pool.client.show(f"slurm-{array}_5")
    assert (task.state, task.reason) == ("running", "all its GPUs have been idle for over 3s")
    rows = {row.workload: row for row in pool.client.usage(["workload"]).rows}
    for name, reference, share in (("=plain", plain, 0.5), ("own", "own", 0.5)):
        assert pool.client.show(reference).efficiency.busy_share > share
        assert rows[name].busy_gpu_hours > 0 < rows[name].energy_kwh
    for name, reference in (("nap", "nap"), ("task", task.id)):
        efficiency = pool.client.show(reference).efficiency
        assert (efficiency.busy_share, rows[name].busy_gpu_hours) == (0, 0)
        assert efficiency.idle_gpu_hours * 3600 > 5
    assert pool.client.verify().passed

    stub.change(guarded.uuid, processes={pids["plain"]: 512})
    shown("own", has_stranger=True)
    assert f"of Unix user bob, from Slurm job {plain}," in pool.warnings()
    lab.run(["scancel", plain, array])
