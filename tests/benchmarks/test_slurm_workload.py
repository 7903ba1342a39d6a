from itertools import pairwise

from benchmarks.replay.traces import Job
from benchmarks.slurm.workload import COMPRESSION, PEAKS, WAVE_S, Training, draw

TRACE = [Job(str(n), "cluster", n, 600 + n, gpus) for n, gpus in enumerate([1, 2, 4, 8, 16, 32, 64] * 10)]


def test_a_seed_fixes_the_jobs_and_the_replicas():
    assert draw(TRACE, 240, seed=1) == draw(TRACE, 240, seed=1)
    assert draw(TRACE, 240, seed=1).jobs != draw(TRACE, 240, seed=2).jobs


def test_only_jobs_that_cannot_run_beside_a_replica_are_left_out():
    jobs = draw(TRACE, 240, seed=1).jobs
    assert sorted(job.nodes * job.gpus for job in jobs) == sorted([1, 2, 4, 8, 16] * 10)


def test_a_wide_job_spans_nodes_and_its_time_is_compressed():
    assert draw([Job("a", "cluster", 0, 7 * COMPRESSION, 16)], 240, seed=1).jobs == [Training(2, 8, 7)]


def test_replicas_come_and_go_one_at_a_time_after_the_cluster_has_filled():
    times, counts = zip(*draw(TRACE, 250, seed=1).steps, strict=True)
    assert list(times) == sorted(set(times))
    assert WAVE_S == times[0] < times[-1] < 250
    assert {abs(after - before) for before, after in pairwise([0, *counts])} == {1}
    assert (max(counts) in PEAKS, counts[-1], counts.count(0)) == (True, 0, 9)
