"""The advice on checkpoints, against a search and against a job that is simulated."""

import random

import pytest

from gpupool.ledger.reliability.checkpoints import best_interval_ms, efficiency
from tests.reliability.records import hundred_hours, reliability_of


@pytest.mark.parametrize("checkpoint", [0.1, 5, 60, 500, 1500, 5000])
def test_no_other_interval_is_noticeably_better(checkpoint):
    best = max(efficiency(1.01**step, 1000, checkpoint, 1) for step in range(900))
    assert efficiency(best_interval_ms(1000, checkpoint), 1000, checkpoint, 1) > 0.995 * best


def test_the_efficiency_is_that_of_a_job_that_fails_at_random():
    interval, mtbf, checkpoint, restart = 40, 100, 10, 20
    chance, done, spent = random.Random(0), 0, 0
    for _ in range(50_000):
        life = chance.expovariate(1 / mtbf)
        done += interval * (max(0, life - restart) // (interval + checkpoint))
        spent += life
    assert efficiency(interval, mtbf, checkpoint, restart) == pytest.approx(done / spent, rel=0.01)


def test_a_job_fails_as_often_as_all_its_nodes():
    """A node of 4 GPUs fails every 100 hours. Young's interval for 25 hours and 36 s is 0.707 hours."""
    report = reliability_of(hundred_hours(), job_gpus=(1, 5, 16), checkpoint_time="36s")
    sizes = [(one.gpus, one.nodes, one.mtbf_hours) for one in report.checkpoints]
    assert sizes == [(1, 1, 100), (5, 2, 50), (16, 4, 25)]
    assert report.checkpoints[-1].interval_hours == pytest.approx(0.707, rel=0.01)
