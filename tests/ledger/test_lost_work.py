"""Which run a loss belongs to, where a cluster has that under another name and in whole seconds."""

import pytest

from gpupool.ledger.record.facts import LossFact, RunFact, Span
from gpupool.ledger.record.lost_work import lost_work

WHOSE = "h100", "train", "llm", "research", "ana"


@pytest.mark.parametrize("next_ends_ms", [61_000, 62_000, 500_000])
def test_a_loss_is_of_the_run_that_it_began_in(next_ends_ms):
    lost = Span("run/slurm-1", 0, 60_000, RunFact(("n1/0",), *WHOSE))
    following = Span("run/slurm-2", 61_000, next_ends_ms, RunFact(("n2/0",), *WHOSE))
    loss = Span("loss/j-1", 30_000, 60_900, LossFact(1, *WHOSE, "fault"))
    assert [one.run for one in lost_work([following, loss, lost])] == [lost]
