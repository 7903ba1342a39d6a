import pytest

from gpupool.engines.slurm.commands import DirectCommands, Refused
from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.observing.wiped_limits import UNNAMED_LIMIT, WipedLimits
from tests.support.waiting import eventually

SDIAG = """Jobs running:   2

Main schedule statistics (microseconds):
\tLast cycle:   111
\tTotal cycles: {}
\tMean cycle:   113

Backfilling stats
\tTotal cycles: 999
"""


class Sdiag:
    passes = None

    def run(self, program):
        if self.passes is None:
            raise Refused("Access/permission denied")
        return SDIAG.format(self.passes)


def waiting(reference, reason):
    return Job(*[""] * len(Job._fields))._replace(reference=reference, state="PD", reason=reason)


@pytest.mark.parametrize(
    ("looks", "is_limited"),
    [
        pytest.param([("None", 5), ("None", 7), ("None", 7)], True, id="blank after two passes"),
        pytest.param([("None", 5), ("None", 7)], False, id="the passes may have followed the look"),
        pytest.param([("None", 5), ("None", 6), ("None", 6)], False, id="one pass"),
        pytest.param([("None", 5), ("None", 7), ("Resources", 7)], False, id="it lacks only room"),
        pytest.param([("None", 5), ("Priority", 6), ("None", 7), ("None", 7)], False, id="pinned again"),
        pytest.param([("None", 900), ("None", 0), ("None", 0)], False, id="midnight"),
        pytest.param([("None", 900), ("None", 0), ("None", 2), ("None", 2)], True, id="after midnight"),
        pytest.param([("None", None)] * 3, False, id="sdiag is private"),
    ],
)
def test_a_job_at_the_head_that_stays_without_a_reason_is_over_a_limit(looks, is_limited):
    sdiag = Sdiag()
    limits = WipedLimits(sdiag)
    for reason, sdiag.passes in looks:
        head, further_back = limits.restore([waiting("5", reason), waiting("6", "None")], {"5"})
    assert head.needs_only_room(has_our_limit=False) is not is_limited
    assert further_back.needs_only_room(has_our_limit=False)


def test_the_schedulers_passes_are_read_from_real_slurm(slurm):
    limits = WipedLimits(DirectCommands())
    slurm.sbatch("alice", "--begin=now+1hour")
    eventually(lambda: limits.restore([waiting("5", "None")], {"5"})[0].reason == UNNAMED_LIMIT, "two passes")
