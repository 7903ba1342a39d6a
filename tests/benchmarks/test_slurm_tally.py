import pytest

from benchmarks.slurm.tally import Runs, Tally, replica_waits, tally

TWO_GPUS = "cpu=1,gres/gpu:h100=2,gres/gpu=2,mem=100M"
NOTHING = Tally(Runs(), Runs(), Runs(), Runs())


@pytest.mark.parametrize(
    ("record", "fate", "gpu_seconds"),
    [
        ("PREEMPTED|100|110", "evicted", 20),
        ("REQUEUED|100|110", "evicted", 20),
        ("COMPLETED|100|200", "finished", 200),
        ("FAILED|100|101", "other", 2),
        ("RUNNING|150|Unknown", "running", 100),
        ("CANCELLED by 0|150|201", "running", 100),
        ("REQUEUED|150|205", "running", 100),
    ],
)
def test_a_run_counts_by_what_had_become_of_it_at_the_end(record, fate, gpu_seconds):
    assert tally(f"{record}|{TWO_GPUS}\n", 200) == NOTHING._replace(**{fate: Runs(1, gpu_seconds)})


def test_every_run_of_a_job_counts_and_what_had_not_started_does_not():
    records = ["REQUEUED|10|20", "REQUEUED|30|35", "CANCELLED by 0|201|202", "CANCELLED by 0|None|202"]
    sacct = "".join(f"{record}|{TWO_GPUS}\n" for record in records) + "CANCELLED by 0|199|199|\n"
    assert tally(sacct, 200) == NOTHING._replace(evicted=Runs(2, 30))


def test_a_replica_that_never_starts_takes_no_start_from_another_wave():
    changes = [(10, 1), (11, 2), (15, 1), (16, 0), (20, 1), (25, 0)]
    assert replica_waits(changes, starts=[1, 10.5, 22]) == [0.5, None, 2]
