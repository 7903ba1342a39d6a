"""How a job ended, as each version's squeue prints it."""

import pytest

from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.work.fates import fate_of


@pytest.mark.parametrize(("old", "new"), [("0", "0:0"), ("768", "3:0"), ("35584", "139:0"), ("14", "0:14")])
def test_both_forms_of_an_exit_code_give_the_wait_status(old, new):
    job = Job._make([""] * len(Job._fields))._replace(state="F", end_time="5")
    assert [fate_of(job._replace(wait_status=text), 9000).wait_status for text in (old, new)] == [
        int(old)
    ] * 2
