"""An array, and a job that follows it, on Slurm."""

from tests.e2e.slurm.scenery import TEAMS, nodes, only_24


@only_24
@nodes(1, 4)
def test_tasks_keep_to_their_limit_and_a_job_follows_them(slurm_pool):
    pool = slurm_pool.up({"teams": TEAMS})
    script = "echo + >> turns; sleep 1; echo $GPUPOOL_NAME $GPUPOOL_ARRAY_INDEX; echo - >> turns"
    pool.job("alice", "sweep", script, array=5, max_parallel=2)
    pool.job("alice", "sum", "wc -l < turns", after="sweep")
    pool.until("sum", 110, state="succeeded")
    assert pool.log("sum").split() == ["10"]
    assert pool.log("sweep").splitlines() == [f"sweep+{index} {index}" for index in range(5)]
    turns = pool.lines("turns")
    assert max(turns[:end].count("+") - turns[:end].count("-") for end in range(len(turns))) <= 2
    assert pool.client.verify().passed
